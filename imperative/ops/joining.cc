// Joining, cutting and padding.
#include <vector>

#include "imperative/core/complex.h"
#include "imperative/core/promotion.h"
#include "imperative/core/record.h"
#include "lull/attention.h"
#include "lull/convolution.h"

namespace lull {

using namespace internal;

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

Tensor pad(Input x, const std::vector<std::pair<int64_t, int64_t>>& widths, HostNumber value) {
  const Call call("pad", x);
  const int rank = ShapeOf(x).rank();
  if (widths.size() != 1 && std::ssize(widths) != rank) {
    Fail<ShapeError>("shape ", ShapeOf(x),
                     " needs one pair of widths, or one for each axis, but there are ",
                     widths.size());
  }
  if (IsComplex(DTypeOf(x))) {
    const auto [re, im] = Parted(x.tensor());
    return Joined({pad(re, widths, value), pad(im, widths)});
  }
  const Tensor fill = Wrap(graph::RecordScalar(DTypeOf(x), ScalarBits(value.value, DTypeOf(x))));
  Tensor result = x.tensor();
  for (int axis = 0; axis < rank; ++axis) {
    const auto [before, after] = widths[widths.size() == 1 ? 0 : axis];
    if (before < 0 || after < 0) {
      Fail<ValueError>("widths cannot be negative, but axis ", axis, " has ", before, " and ",
                       after);
    }
    const Size size = Size(before) + ShapeOf(x)[axis] + after;
    if (before == 0 && after == 0) continue;
    result = Apply(Op::kPad, {graph::WithSize(ShapeOf(result), axis, size), DTypeOf(x)},
                   {NodeOf(result), NodeOf(fill)}, graph::Strided(axis, 1), before);
  }
  return result;
}

}  // namespace lull
