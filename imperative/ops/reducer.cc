#include "imperative/ops/reducer.h"

namespace lull::internal {

Reducer::Reducer(const Input& x, const Axes& axes) {
  const Shape& shape = ShapeOf(x);
  for (const int64_t axis : AxesIn(shape, axes)) axes_.insert(static_cast<int>(axis));
  for (int axis = 0; axis < shape.rank(); ++axis) {
    if (covers(axis)) {
      count_ = count_ * shape[axis];
    } else {
      kept_.push_back(shape[axis]);
    }
  }
}

Tensor Reducer::SafeScale(const Tensor& x, double floor) const {
  const NoGrad no_grad;
  const Tensor peak = Run(Op::kMax, abs(x));
  return Apply(Op::kRescaling, {NodeOf(floor > 0 ? peak + floor : peak)});
}

Reducer::Spread Reducer::SpreadOf(const Tensor& x, std::optional<double> floor) const {
  Tensor scale, origin;
  {
    const NoGrad no_grad;
    // Two reductions share a loop only through a value that it computes.
    const Tensor shared = floor ? Apply(Op::kCopy, {NodeOf(x)}) : x;
    if (floor) scale = SafeScale(shared, *floor);
    origin = Mean(shared);
  }
  const Tensor offsets = scale.defined() ? (x - origin) * scale : x - origin;
  const Tensor total = Sum(offsets);
  const Tensor shift = total / ScalarOf(count_, DTypeOf(x));
  const Tensor correction = total * shift;
  const Tensor squares = Sum(square(offsets)) - correction;
  // Equal elements leave only rounding, which may even be negative. The derivatives stay.
  Tensor noise;
  {
    const NoGrad no_grad;
    noise = where(squares < correction * (DTypeOf(x) == f32 ? 0x1p-20 : 0x1p-49), squares, 0);
  }
  return {scale, origin, offsets, shift, squares - noise};
}

Tensor Reducer::LogSumOfExp(const Tensor& x) const {
  const Tensor leads = Cast(x == 0, DTypeOf(x));
  return log1p(Sum(exp(x) - leads) + (Sum(leads) - 1));
}

}  // namespace lull::internal
