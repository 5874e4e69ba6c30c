// Ops that tell shapes, or move elements by those alone.
#include <algorithm>
#include <cmath>
#include <numeric>

#include "onnx/ops/ops.h"

namespace lull::onnx::detail {
namespace {

// Python's rule for the end of a range.
int64_t Clamped(int64_t index, int64_t size, int64_t least, int64_t most) {
  return std::max(least, std::min(index < 0 ? index + size : index, most));
}

Action BuildShape(Builder& node) {
  return [start = node.Int("start", 0), end = node.Int("end", INT64_MAX)](const Inputs& x) {
    const Ints shape = x[0].open_shape();
    const int64_t rank = std::ssize(shape);
    Known sizes{{}, i64};
    for (int64_t axis = Clamped(start, rank, 0, rank); axis < Clamped(end, rank, 0, rank); ++axis)
      sizes.elements.push_back(shape[axis] == unknown ? Exact{NAN} : shape[axis]);
    sizes.shape = {std::ssize(sizes.elements)};
    return Value(std::move(sizes));
  };
}

// A size that an export leaves open is inferred.
Ints SizesOf(const Value& shape) {
  if (shape.known() == nullptr || shape.dtype() != i64) return shape.integers();
  Ints sizes;
  for (const Exact size : shape.known()->elements)
    sizes.push_back(std::isnan(size) ? -1 : static_cast<int64_t>(size));
  return std::ranges::count(sizes, -1) > 1 ? shape.integers() : sizes;
}

Action BuildReshape(Builder& node) {
  return [allows_zero = node.Flag("allowzero")](const Inputs& x) {
    Ints sizes = SizesOf(x[1]);
    const Ints own = x[0].open_shape();
    for (size_t axis = 0; axis < std::min(sizes.size(), own.size()) && !allows_zero; ++axis)
      sizes[axis] = sizes[axis] == 0 ? own[axis] : sizes[axis];
    if (std::ranges::count(own, unknown) > 0 && std::ranges::count(sizes, -1) > 1)
      Fail<ValueError>("it depends on the size of the batch");
    return Reshaped(x[0], sizes);
  };
}

Action BuildFlatten(Builder& node) {
  return [given = node.Int("axis", 1)](const Inputs& x) {
    const Ints shape = x[0].open_shape();
    const int axis = given < 0 ? x[0].axis(given) : x[0].axis(given, 1);
    const auto count = [](std::span<const int64_t> sizes) {
      return std::ranges::count(sizes, unknown) > 0 ? -1 : CountOf(sizes);
    };
    return Reshaped(x[0],
                    {count(std::span(shape).first(axis)), count(std::span(shape).subspan(axis))});
  };
}

Action BuildSqueeze(Builder& node) {
  return [attribute = node.List("axes")](const Inputs& x) -> Value {
    std::optional<Ints> axes = ListFrom(attribute, x[1]);
    if (axes && axes->empty()) axes.reset();
    if (x[0].known() == nullptr) return squeeze(x.tensor(0), axes ? Axes(*axes) : Axes());
    const Ints named = AxesOf(x[0], axes);
    Ints shape;
    for (int axis = 0; axis < x[0].rank(); ++axis) {
      if (axes ? std::ranges::count(named, axis) == 0 : x[0].size(axis) != 1)
        shape.push_back(x[0].size(axis));
    }
    return Reshaped(x[0], shape);
  };
}

Action BuildUnsqueeze(Builder& node) {
  return [attribute = node.List("axes")](const Inputs& x) {
    Ints axes = ListFrom(attribute, x[1]).value_or(Ints()), shape = x[0].open_shape();
    for (int64_t& axis : axes) axis = x[0].axis(axis, static_cast<int>(axes.size()));
    std::ranges::sort(axes);
    if (std::ranges::adjacent_find(axes) != axes.end()) Fail<ShapeError>("an axis is named twice");
    for (const int64_t axis : axes) shape.insert(shape.begin() + axis, 1);
    return Reshaped(x[0], shape);
  };
}

Action BuildTranspose(Builder& node) {
  return [order = node.List("perm")](const Inputs& x) {
    Ints axes = AxesOf(x[0], order);
    if (!order) std::ranges::reverse(axes);
    return Transposed(x[0], axes);
  };
}

Action BuildConcat(Builder& node) {
  return [axis = node.Int("axis")](const Inputs& x) { return Joined(x.From(0), x[0].axis(axis)); };
}

Action BuildSplit(Builder& node) {
  const auto count = static_cast<int64_t>(node.outputs());
  if (node.Int("num_outputs", count) != count || count == 0)
    node.Refuse("with another number of outputs");
  return [count, given = node.Int("axis", 0), attribute = node.List("split")](const Inputs& x) {
    const int axis = x[0].axis(given);
    const int64_t size = x[0].size(axis), each = (size + count - 1) / count;
    const std::optional<Ints> stated = ListFrom(attribute, x[1]);
    Ints sizes = Exactly(count, stated.value_or(Ints(count, each)), "sizes");
    if (!stated) sizes.back() = size - each * (count - 1);
    Values parts;
    if (x[0].known() == nullptr && std::ranges::count(sizes, each) == count &&
        each * count == size) {
      for (Tensor& part : split(x.tensor(0), count, axis)) parts.emplace_back(std::move(part));
      return parts;
    }
    int64_t start = 0;
    for (const int64_t own : sizes) {
      if (own < 0 || own > size - start || (std::ssize(parts) == count - 1 && start + own != size))
        Fail<ShapeError>("the parts do not add up to the size, ", size);
      parts.push_back(Sliced(x[0], axis, std::exchange(start, start + own), own));
    }
    return parts;
  };
}

Action BuildSlice(Builder& node) {
  if (node.inputs() < 3 && node.opset() >= 10) node.Refuse("without starts and ends");
  return [old_starts = node.List("starts"), old_ends = node.List("ends"),
          old_axes = node.List("axes")](const Inputs& x) {
    const Ints starts = ListFrom(old_starts, x[1]).value_or(Ints());
    const size_t count = starts.size();
    Ints first(count);
    std::iota(first.begin(), first.end(), 0);
    const Ints ends = Exactly(count, ListFrom(old_ends, x[2]).value_or(Ints()), "ends");
    const Ints axes =
        Exactly(count, AxesOf(x[0], ListFrom(old_axes, x[3]).value_or(first)), "axes");
    const Ints steps = Exactly(count, ListFrom(Ints(count, 1), x[4]).value(), "steps");
    Value part = x[0];
    for (size_t i = 0; i < count; ++i) {
      if (steps[i] == 0) Fail<ValueError>("a step is 0");
      if (starts[i] == 0 && ends[i] == INT64_MAX && steps[i] == 1) continue;
      const auto axis = static_cast<int>(axes[i]);
      const int64_t size = part.size(axis), step = std::clamp(steps[i], -size - 1, size + 1),
                    back = step < 0 ? 1 : 0;
      const int64_t start = Clamped(starts[i], size, 0, size - back),
                    end = Clamped(ends[i], size, -back, size - back);
      const int64_t length =
          size == 0 ? 0 : std::max<int64_t>((end - start + step + 2 * back - 1) / step, 0);
      part = Sliced(part, axis, start, length, step);
    }
    return part;
  };
}

Value Expand(const Inputs& x) {
  const Ints sizes = x[1].integers();
  return Broadcast(x[0], JointShape(x[0].shape(), sizes));
}

Value Tile(const Inputs& x) {
  const Ints times = Exactly(x[0].rank(), x[1].integers(), "repeats");
  return tile(x.tensor(0), times);
}

// Negative widths cut.
Tensor PadOrCut(Value x, Widths widths, int mode, const Value& fill) {
  for (int axis = 0; axis < x.rank(); ++axis) {
    auto& [before, after] = widths[axis];
    if (before >= 0 && after >= 0) continue;
    const int64_t size = x.size(axis);
    if (std::min(before, after) < -size ||
        std::min<int64_t>(before, 0) + std::min<int64_t>(after, 0) < -size)
      Fail<ShapeError>("the pads cut more than the size, ", size);
    const int64_t start = -std::min<int64_t>(before, 0);
    x = Sliced(x, axis, start, size - start + std::min<int64_t>(after, 0));
    widths[axis] = {std::max<int64_t>(before, 0), std::max<int64_t>(after, 0)};
  }
  const Tensor y = x.tensor();
  if (mode > 0) return pad(y, widths, static_cast<PadMode>(mode - 1));
  if (!fill.defined()) return pad(y, widths);
  if (fill.known() != nullptr)
    return IsFloat(y.dtype()) ? pad(y, widths, fill.number()) : pad(y, widths, fill.integer());
  return where(pad(ones(y.shape(), boolean), widths), pad(y, widths), reshape(fill.tensor(), {}));
}

Action BuildPad(Builder& node) {
  const Value old_fill = node.opset() < 11 ? Value::Scalar(node.Float("value", 0), f32) : Value();
  return [old_fill, old_pads = node.List("pads"),
          mode = node.Choice("mode", {"constant", "reflect", "edge", "wrap"})](const Inputs& x) {
    const Ints axes = AxesOf(x[0], ListFrom(std::nullopt, x[3]));
    const Ints pads = Exactly(2 * axes.size(), ListFrom(old_pads, x[1]).value_or(Ints()), "pads");
    Widths widths(x[0].rank());
    for (size_t i = 0; i < axes.size(); ++i) widths[axes[i]] = {pads[i], pads[axes.size() + i]};
    return PadOrCut(x[0], widths, mode, x[2].defined() ? x[2] : old_fill);
  };
}

Action BuildCenterCropPad(Builder& node) {
  return [given = node.List("axes")](const Inputs& x) {
    const Ints axes = AxesOf(x[0], given), sizes = Exactly(axes.size(), x[1].integers(), "sizes");
    CountOf(sizes);
    Widths widths(x[0].rank());
    for (size_t i = 0; i < axes.size(); ++i) {
      const int64_t more = sizes[i] - x[0].size(static_cast<int>(axes[i]));
      widths[axes[i]] = {more / 2, more - more / 2};
    }
    return PadOrCut(x[0], widths, 0, {});
  };
}

Action BuildDepthToSpace(Builder& node) {
  return [side = int64_t{node.Size("blocksize", 1)},
          is_crd = node.Choice("mode", {"DCR", "CRD"}) == 1](const Inputs& x) {
    const int64_t batch = Exactly(4, x[0].open_shape(), "axes")[0];
    const int64_t channels = x[0].size(1) / side / side, rows = x[0].size(2),
                  columns = x[0].size(3);
    const Tensor blocks =
        is_crd ? transpose(reshape(x.tensor(0), {batch, channels, side, side, rows, columns}),
                           {0, 1, 4, 2, 5, 3})
               : transpose(reshape(x.tensor(0), {batch, side, side, channels, rows, columns}),
                           {0, 3, 4, 1, 5, 2});
    return reshape(blocks, {batch, channels, rows * side, columns * side});
  };
}

Action BuildSpaceToDepth(Builder& node) {
  return [side = int64_t{node.Size("blocksize", 1)}](const Inputs& x) {
    const int64_t batch = Exactly(4, x[0].open_shape(), "axes")[0];
    const int64_t channels = x[0].size(1), rows = x[0].size(2) / side,
                  columns = x[0].size(3) / side;
    const Tensor blocks = reshape(x.tensor(0), {batch, channels, rows, side, columns, side});
    return reshape(transpose(blocks, {0, 3, 5, 1, 2, 4}),
                   {batch, channels * side * side, rows, columns});
  };
}

Action BuildTrilu(Builder& node) {
  return [keep = node.Flag("upper", true) ? triu : tril](const Inputs& x) {
    return keep(x.tensor(0),
                x[1].defined() ? std::clamp<int64_t>(x[1].integer(), INT32_MIN, INT32_MAX) : 0);
  };
}

}  // namespace

void AddShapeOps(OpTable& ops) {
  ops.insert({
      {"Identity", Plain(1, 1, [](const Inputs& x) { return x[0]; })},
      {"Shape", {1, 1, BuildShape}},
      {"Size",
       Plain(1, 1, [](const Inputs& x) { return Value::Scalar(CountOf(x[0].shape()), i64); })},
      {"Reshape", {2, 2, BuildReshape}},
      {"Flatten", {1, 1, BuildFlatten}},
      {"Squeeze", {1, 2, BuildSqueeze}},
      {"Unsqueeze", {1, 2, BuildUnsqueeze}},
      {"Transpose", {1, 1, BuildTranspose}},
      {"Concat", {1, kAnyNumber, BuildConcat}},
      {"Split", {1, 2, BuildSplit}},
      {"Slice", {1, 5, BuildSlice}},
      {"Expand", Plain(2, 2, Expand)},
      {"Tile", Plain(2, 2, Tile)},
      {"Pad", {1, 4, BuildPad}},
      {"CenterCropPad", {2, 2, BuildCenterCropPad}},
      {"DepthToSpace", {1, 1, BuildDepthToSpace}},
      {"SpaceToDepth", {1, 1, BuildSpaceToDepth}},
      {"Trilu", {1, 2, BuildTrilu}},
  });
}

}  // namespace lull::onnx::detail
