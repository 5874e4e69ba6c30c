#include "imperative/core/data_sizes.h"
#include "imperative/core/record.h"
#include "imperative/ops/lookup.h"
#include "lull/attention.h"
#include "lull/convolution.h"

namespace lull {

using namespace internal;

namespace {

Tensor InLanes(const Tensor& x) { return Cast(x, kernels::LaneOf(DTypeOf(x))); }

// The indices of the first `count` elements in that direction.
Tensor Ranking(const Tensor& x, int axis, Size count, int64_t direction) {
  const NoGrad no_grad;
  return Apply(Op::kArgsort, {graph::WithSize(ShapeOf(x), axis, count), i64}, {NodeOf(InLanes(x))},
               graph::Directed{axis, direction < 0});
}

Tensor PositionsOfAll(const Tensor& flags) { return PositionsOf(flags, SizeFrom(sum(flags))); }

}  // namespace

Tensor argsort(Input x, int axis) {
  const Call call("argsort", x);
  axis = AxisIn(ShapeOf(x), axis);
  return Ranking(x.tensor(), axis, ShapeOf(x)[axis], 1);
}

Tensor sort(Input x, int axis) {
  const Call call("sort", x);
  axis = AxisIn(ShapeOf(x), axis);
  // A gradient needs the indices.
  if (NodeOf(x)->tracked && !graph::modes.no_grad)
    return TakeAlongChecked(x.tensor(), argsort(x, axis), axis);
  return Cast(Apply(Op::kSort, {NodeOf(InLanes(x.tensor()))}, graph::Axis{axis}), DTypeOf(x));
}

TopK topk(Input x, int64_t k, int axis) {
  const Call call("topk", x);
  axis = AxisIn(ShapeOf(x), axis);
  if (k < 0 || !RequireAtMost(k, ShapeOf(x)[axis])) {
    Fail<ValueError>("k must lie between 0 and the size of axis ", axis, " of shape ", ShapeOf(x),
                     ", but is ", k);
  }
  const Tensor indices = Ranking(x.tensor(), axis, k, -1);
  return {TakeAlongChecked(x.tensor(), indices, axis), indices};
}

Tensor nonzero(Input x) {
  const Call call("nonzero", x);
  const Shape& shape = ShapeOf(x);
  Tensor left = PositionsOfAll(flatten(Cast(x.tensor(), boolean)));
  if (shape.rank() == 0) return zeros({ShapeOf(left)[0], 0}, i64);
  Tensors coordinates(shape.rank());
  for (int axis = shape.rank() - 1; axis > 0; --axis) {
    // An empty x has no positions to divide.
    const Tensor size = ScalarOf(graph::Max(shape[axis], 1), i64);
    coordinates[axis] = Apply(Op::kModulo, {NodeOf(left), NodeOf(size)});
    left = Apply(Op::kFloorDivide, {NodeOf(left), NodeOf(size)});
  }
  coordinates[0] = left;
  return stack(coordinates, 1);
}

Tensor unique(Input x) {
  const Call call("unique", x);
  const Tensor sorted = sort(flatten(x));
  const Tensor before = roll(sorted, 1, 0);
  const Tensor is_first = IotaAlong(ShapeOf(sorted), 0, i64) == 0;
  return TakeChecked(sorted, PositionsOfAll(is_first | ((sorted != before) & ~isnan(before))), 0);
}

}  // namespace lull
