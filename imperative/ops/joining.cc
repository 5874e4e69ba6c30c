// Joining, cutting and padding.
#include <utility>
#include <vector>

#include "imperative/core/complex.h"
#include "imperative/core/promotion.h"
#include "imperative/core/record.h"
#include "imperative/ops/lookup.h"
#include "lull/attention.h"
#include "lull/convolution.h"

namespace lull {

using namespace internal;

namespace {

using Widths = std::vector<std::pair<int64_t, int64_t>>;

// Calls widen(x, axis, before, after) for each axis that grows.
Tensor PadEachAxis(Tensor x, const Widths& widths, const auto& widen) {
  const int rank = ShapeOf(x).rank();
  if (widths.size() != 1 && std::ssize(widths) != rank) {
    Fail<ShapeError>("shape ", ShapeOf(x),
                     " needs one pair of widths, or one for each axis, but there are ",
                     widths.size());
  }
  for (int axis = 0; axis < rank; ++axis) {
    const auto [before, after] = widths[widths.size() == 1 ? 0 : axis];
    if (before < 0 || after < 0) {
      Fail<ValueError>("widths cannot be negative, but axis ", axis, " has ", before, " and ",
                       after);
    }
    if (before > 0 || after > 0) x = widen(x, axis, before, after);
  }
  return x;
}

// The elements that stand for so many places from `first` on, which lie outside the axis.
Tensor Margin(const Tensor& x, int axis, Size first, int64_t count, PadMode mode) {
  const Size size = ShapeOf(x)[axis];
  if (mode == PadMode::edge) {
    const Size end = first.known() && first.code() < 0 ? 0 : size - 1;
    return broadcast_to(SliceAxis(x, axis, end, 1), graph::WithSize(ShapeOf(x), axis, count));
  }
  // Within one period, a margin is a view.
  if (size.known() && count < size.code()) {
    const bool is_before = first.code() < 0;
    if (mode == PadMode::wrap) return SliceAxis(x, axis, is_before ? size - count : 0, count);
    return SliceAxis(x, axis, is_before ? Size(count) : size - 2, count, -1);
  }
  const Tensor period = ScalarOf(mode == PadMode::wrap ? size : Max(2 * (size - 1), 1), i64);
  const Tensor place = Apply(
      Op::kModulo, {NodeOf(IotaAlong({count}, 0, i64) + ScalarOf(first, i64)), NodeOf(period)});
  return TakeChecked(x, mode == PadMode::wrap ? place : minimum(place, period - place), axis);
}

}  // namespace

Tensor concat(const Tensors& parts, int axis, Location location) {
  const Call call("concat", location);
  if (parts.empty()) Fail<ValueError>("it needs at least one tensor");
  DType dtype = DTypeOf(parts[0]);
  for (const Tensor& part : parts) dtype = Promote(dtype, DTypeOf(part));
  // A part's derivative adds up the sizes before it, so a very long list is joined in stages.
  if (constexpr ptrdiff_t kMaxParts = 1024; std::ssize(parts) > kMaxParts) {
    Tensors stages;
    for (auto first = parts.begin(); first != parts.end();) {
      Tensors stage;
      for (; first != parts.end() && std::ssize(stage) < kMaxParts; ++first)
        stage.push_back(Cast(*first, dtype));
      stages.push_back(concat(stage, axis));
    }
    return concat(stages, axis);
  }
  Tensors converted;
  absl::InlinedVector<Node*, 4> inputs;
  for (const Tensor& part : parts)
    inputs.push_back(
        NodeOf(DTypeOf(part) == dtype ? part : converted.emplace_back(Cast(part, dtype))));
  return Wrap(graph::Record({.op = Op::kConcat,
                             .inputs = inputs,
                             .attribute = graph::Axis{AxisIn(ShapeOf(parts[0]), axis)}}));
}

Tensor stack(const Tensors& parts, int axis, Location location) {
  const Call call("stack", location);
  Tensors expanded;
  for (const Tensor& part : parts) {
    if (!RequireEqual(ShapeOf(part), ShapeOf(parts[0]))) {
      Fail<ShapeError>("the shapes must be equal, but they include ", ShapeOf(parts[0]), " and ",
                       ShapeOf(part));
    }
    expanded.push_back(expand_dims(part, axis));
  }
  return concat(expanded, axis);
}

Tensors split(Input x, int64_t parts, int axis) {
  const Call call("split", x);
  axis = AxisIn(ShapeOf(x), axis);
  const Size size = ShapeOf(x)[axis];
  if (parts <= 0) Fail<ValueError>("the number of parts must be positive, but is ", parts);
  if (parts >= graph::kMaxParts) Fail<ValueError>(parts, " parts are too many");
  if (!RequireEqual(size / parts * parts, size)) {
    Fail<ShapeError>("axis ", axis, " of shape ", ShapeOf(x), " does not divide into ", parts,
                     " equal parts");
  }
  Tensors result;
  for (int64_t i = 0; i < parts; ++i) {
    result.push_back(Apply(Op::kPart, {NodeOf(x)}, graph::EqualPart(axis, i, parts)));
  }
  return result;
}

Tensors split(Input x, const std::vector<int64_t>& sizes, int axis) {
  const Call call("split", x);
  axis = AxisIn(ShapeOf(x), axis);
  Size total = 0;
  for (const int64_t size : sizes) {
    if (size < 0) Fail<ValueError>("a part's size cannot be negative, but one is ", size);
    total = total + size;
  }
  if (!RequireEqual(total, ShapeOf(x)[axis]))
    Fail<ShapeError>("the sizes add up to ", total, ", not to axis ", axis, " of ", ShapeOf(x));
  Tensors parts;
  parts.reserve(sizes.size());
  for (int64_t start = 0; const int64_t size : sizes)
    parts.push_back(SliceAxis(x.tensor(), axis, std::exchange(start, start + size), size));
  return parts;
}

Tensor pad(Input x, const Widths& widths, HostNumber value) {
  const Call call("pad", x);
  if (IsComplex(DTypeOf(x))) {
    const auto [re, im] = Parted(x.tensor());
    return Joined({pad(re, widths, value), pad(im, widths)});
  }
  const Tensor fill = Wrap(graph::RecordScalar(DTypeOf(x), ScalarBits(value.value, DTypeOf(x))));
  const auto widen = [&](const Tensor& y, int axis, int64_t before, int64_t after) {
    const Size size = Size(before) + ShapeOf(y)[axis] + after;
    return Apply(Op::kPad, {graph::WithSize(ShapeOf(y), axis, size), DTypeOf(y)},
                 {NodeOf(y), NodeOf(fill)}, graph::Strided(axis, 1), before);
  };
  return PadEachAxis(x.tensor(), widths, widen);
}

Tensor pad(Input x, const Widths& widths, PadMode mode) {
  const Call call("pad", x);
  const auto widen = [mode](const Tensor& y, int axis, int64_t before, int64_t after) {
    if (!RequireAtMost(1, ShapeOf(y)[axis]))
      Fail<ShapeError>("axis ", axis, " of shape ", ShapeOf(y), " has no element to pad with");
    Tensors parts = {y};
    if (before > 0) parts.insert(parts.begin(), Margin(y, axis, -before, before, mode));
    if (after > 0) parts.push_back(Margin(y, axis, ShapeOf(y)[axis], after, mode));
    return concat(parts, axis);
  };
  return PadEachAxis(x.tensor(), widths, widen);
}

}  // namespace lull
