// Ops that rearrange one tensor.
#include <algorithm>
#include <utility>

#include "imperative/core/record.h"
#include "lull/attention.h"
#include "lull/convolution.h"

namespace lull {

using namespace internal;
using graph::ToShape;
using kernels::ToDims;

namespace {

// Each element of the axis `times` over (after = true), or the whole axis (after = false).
Tensor Repeat(const Tensor& x, int axis, int64_t times, bool after) {
  if (times < 0) Fail<ValueError>("the number of repeats cannot be negative, but is ", times);
  if (times == 1) return x;
  const Shape& shape = ShapeOf(x);
  const int cut = after ? axis + 1 : axis;
  const int64_t outer = graph::CountOf(graph::Part(shape, 0, cut)).code();
  const int64_t inner = graph::CountOf(graph::Part(shape, cut, shape.rank())).code();
  const Shape repeated = graph::WithSize(shape, axis, Size(shape[axis]) * times);
  graph::CheckShape(repeated);
  return Reshape(broadcast_to(Reshape(x, {outer, 1, inner}), {outer, times, inner}), repeated);
}

Tensor TileTwo(const Tensor& x, int axis, int64_t down, int64_t across) {
  if (down <= 1 || across <= 1)
    return Repeat(Repeat(x, axis + 1, across, /*after=*/false), axis, down, /*after=*/false);
  const Shape& shape = ShapeOf(x);
  const int64_t outer = graph::CountOf(graph::Part(shape, 0, axis)).code();
  const int64_t inner = graph::CountOf(graph::Part(shape, axis + 1, shape.rank())).code();
  const Shape tiled = graph::WithSize(graph::WithSize(shape, axis, Size(shape[axis]) * down),
                                      axis + 1, Size(shape[axis + 1]) * across);
  graph::CheckShape(tiled);
  return Reshape(broadcast_to(Reshape(x, {outer, 1, shape[axis], 1, inner}),
                              {outer, down, shape[axis], across, inner}),
                 tiled);
}

// Column less row, for each place of the last two axes.
Tensor Diagonals(const Input& x) {
  const Shape& shape = ShapeOf(x);
  if (shape.rank() < 2) Fail<ShapeError>("it needs two axes or more, but the shape is ", shape);
  return IotaAlong(shape, shape.rank() - 1, i32) - IotaAlong(shape, shape.rank() - 2, i32);
}

}  // namespace

Tensor reshape(Input x, const Shape& shape) {
  const Call call("reshape", x);
  const Size size = graph::CountOf(ShapeOf(x));
  Dims dims = ToDims(shape);
  const auto inferred = std::ranges::find(dims, -1);
  if (inferred != dims.end()) *inferred = 1;
  if (std::ranges::count(dims, -1) > 0)
    Fail<ShapeError>("only one size may be -1, but the shape is ", shape);
  graph::CheckShape(ToShape(dims));
  const Size stated = graph::CountOf(ToShape(dims));
  if (inferred != dims.end()) *inferred = (size / stated).code();
  if (!RequireEqual(graph::CountOf(ToShape(dims)), size) ||
      (inferred != dims.end() && !RequireAtMost(1, stated))) {
    Fail<ShapeError>("shape ", ShapeOf(x), " has ", size, " elements, which do not make shape ",
                     shape);
  }
  return Reshape(x.tensor(), ToShape(dims));
}

Tensor flatten(Input x, int first_axis) {
  const Call call("flatten", x);
  const Shape& shape = ShapeOf(x);
  const int first = AxisIn(shape, first_axis, shape.rank() == 0 ? 1 : 0);
  Dims dims(shape.begin(), shape.begin() + first);
  dims.push_back(graph::CountOf(graph::Part(shape, first, shape.rank())).code());
  return Reshape(x.tensor(), ToShape(dims));
}

Tensor broadcast_to(Input x, const Shape& shape) {
  const Call call("broadcast_to", x);
  if (ShapeOf(x) == shape) return x.tensor();
  const std::optional<Shape> joint = graph::Broadcast(ShapeOf(x), shape);
  if (!joint || !RequireEqual(*joint, shape)) {
    Fail<ShapeError>("shape ", ShapeOf(x), " does not broadcast to ", shape);
  }
  return Apply(Op::kBroadcast, {shape, DTypeOf(x)}, {NodeOf(x)});
}

Tensor transpose(Input x, const Axes& order) {
  const Call call("transpose", x);
  Dims axes = AxesIn(ShapeOf(x), order);
  if (!order.list) std::ranges::reverse(axes);
  if (std::ssize(axes) != ShapeOf(x).rank()) {
    Fail<ShapeError>("the order ", ToShape(axes), " must name each axis of shape ", ShapeOf(x));
  }
  if (std::ranges::is_sorted(axes)) return x.tensor();
  return Apply(Op::kTranspose, {NodeOf(x)}, graph::Order(axes));
}

Tensor swapaxes(Input x, int a, int b) {
  const Call call("swapaxes", x);
  Dims order = AxesIn(ShapeOf(x), {});
  std::swap(order[AxisIn(ShapeOf(x), a)], order[AxisIn(ShapeOf(x), b)]);
  return Apply(Op::kTranspose, {NodeOf(x)}, graph::Order(order));
}

Tensor squeeze(Input x, const Axes& axes) {
  const Call call("squeeze", x);
  const Shape& shape = ShapeOf(x);
  const Dims named = AxesIn(shape, axes);
  Dims dims;
  for (int axis = 0; axis < shape.rank(); ++axis) {
    const bool is_named = std::ranges::count(named, axis) > 0;
    if (!axes.list && !Size(shape[axis]).known()) {
      Fail<ShapeError>("the size of axis ", axis, " is unknown, so name the axes to drop");
    }
    if (is_named && RequireEqual(shape[axis], 1)) continue;
    if (is_named && axes.list)
      Fail<ShapeError>("axis ", axis, " of shape ", shape, " must have size 1");
    dims.push_back(shape[axis]);
  }
  return Reshape(x.tensor(), ToShape(dims));
}

Tensor expand_dims(Input x, int axis) {
  const Call call("expand_dims", x);
  Dims dims = ToDims(ShapeOf(x));
  dims.insert(dims.begin() + AxisIn(ShapeOf(x), axis, 1), 1);
  return Reshape(x.tensor(), ToShape(dims));
}

Tensor flip(Input x, const Axes& axes) {
  const Call call("flip", x);
  Tensor result = x.tensor();
  for (const int64_t axis : AxesIn(ShapeOf(x), axes)) {
    const Size size = ShapeOf(x).begin()[axis];
    result = SliceAxis(result, static_cast<int>(axis), size - 1, size, -1);
  }
  return result;
}

Tensor roll(Input x, int64_t shift, int axis) {
  const Call call("roll", x);
  axis = AxisIn(ShapeOf(x), axis);
  const Size size = ShapeOf(x)[axis];
  // The shift modulo the size, by way of a shift that is not negative, which cannot overflow.
  const auto remainder = [&](Size n) { return Min(n - n / size * size, size); };
  const Size moved = shift >= 0 ? remainder(shift) : Max(size - 1 - remainder(~shift), 0);
  return Apply(Op::kRoll, NodeOf(x)->type, {NodeOf(x)}, graph::Directed{axis}, moved.code());
}

Tensor tile(Input x, const Shape& times) {
  const Call call("tile", x);
  Dims dims = ToDims(ShapeOf(x));
  dims.insert(dims.begin(), std::max(times.rank() - ShapeOf(x).rank(), 0), 1);
  Tensor result = Reshape(x.tensor(), ToShape(dims));
  // Two axes at a time take one copy.
  for (int axis = -1; axis >= -times.rank(); axis -= 2) {
    const int at = AxisIn(ShapeOf(result), axis);
    result = axis > -times.rank() ? TileTwo(result, at - 1, times[axis - 1], times[axis])
                                  : Repeat(result, at, times[axis], /*after=*/false);
  }
  return result;
}

Tensor repeat(Input x, int64_t times, int axis) {
  const Call call("repeat", x);
  return Repeat(x.tensor(), AxisIn(ShapeOf(x), axis), times, /*after=*/true);
}

Tensor tril(Input x, int64_t k) {
  const Call call("tril", x);
  return where(Diagonals(x) <= k, x, false);
}

Tensor triu(Input x, int64_t k) {
  const Call call("triu", x);
  return where(Diagonals(x) >= k, x, false);
}

}  // namespace lull
