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

// Where each run of equal elements starts.
Tensor StartsOfRuns(const Tensor& sorted) {
  const Tensor before = roll(sorted, 1, 0);
  return (IotaAlong(ShapeOf(sorted), 0, i64) == 0) | ((sorted != before) & ~isnan(before));
}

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
  return TakeChecked(sorted, PositionsOfAll(StartsOfRuns(sorted)), 0);
}

Unique unique_all(Input x) {
  const Call call("unique_all", x);
  const Tensor flat = flatten(x), order = argsort(flat), sorted = TakeChecked(flat, order, 0);
  const Tensor is_start = StartsOfRuns(sorted), starts = PositionsOfAll(is_start);
  const Tensor inverse =
      Apply(Op::kScatterAssign,
            {NodeOf(zeros(ShapeOf(flat), i64)), NodeOf(order), NodeOf(cumsum(is_start, 0) - 1)},
            graph::Scatter{.is_distinct = true});
  const Tensor next = roll(starts, -1, 0);
  return {TakeChecked(sorted, starts, 0), TakeChecked(order, starts, 0),
          Reshape(inverse, ShapeOf(x)),
          where(next == 0, ScalarOf(ShapeOf(flat)[0], i64), next) - starts};
}

Tensor bincount(Input x, const BincountOptions& options) {
  const Call call("bincount", x);
  const Tensor& weights = options.weights;
  if (!IsInteger(DTypeOf(x)) || ShapeOf(x).rank() != 1)
    Fail<ShapeError>("it needs a vector of integers, but x is ", DTypeOf(x), " ", ShapeOf(x));
  if (weights.defined() && !RequireEqual(ShapeOf(weights), ShapeOf(x)))
    Fail<ShapeError>("x has shape ", ShapeOf(x), ", but the weights ", ShapeOf(weights));
  if (options.min_length < 0)
    Fail<ValueError>("min_length cannot be negative, but is ", options.min_length);
  const Tensor numbers = Checked(x.tensor(), x < 0, [](int64_t number, int64_t) {
    return graph::Text("it cannot count the negative number ", number);
  });
  const Size largest = ShapeOf(x)[0] == 0 ? -1 : SizeFrom(max(numbers));
  const Tensor terms = weights.defined() ? weights : ones(ShapeOf(x), i64);
  const DType dtype = IsFloat(DTypeOf(terms)) ? DTypeOf(terms) : i64, lane = kernels::LaneOf(dtype);
  const Tensor bins = zeros({Max(largest + 1, options.min_length).code()}, lane);
  return Cast(Apply(Op::kScatterAdd, {NodeOf(bins), NodeOf(numbers), NodeOf(Cast(terms, lane))},
                    graph::Scatter{}),
              dtype);
}

}  // namespace lull
