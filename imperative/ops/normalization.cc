#include "imperative/ops/normalization.h"

#include <cmath>
#include <vector>

#include "imperative/core/autocast.h"
#include "imperative/core/promotion.h"
#include "lull/convolution.h"

namespace lull {
namespace internal {

namespace {

// 1 / sqrt(variance + epsilon), for a variance that is in units of 1 / scale.
Tensor InverseDeviation(const Tensor& variance, double epsilon, const Tensor& scale) {
  if (epsilon == 0) return rsqrt(variance);
  // The scale of a large and constant row must not make the epsilon vanish.
  const double least = DTypeOf(variance) == f32 ? 0x1p-120 : 0x1p-1000;
  const Tensor root = std::sqrt(epsilon) * scale;
  return Apply(Op::kInverseRoot, {NodeOf(variance + (root * root + least))});
}

}  // namespace

Tensor Standardized::mean() const {
  // The offsets from an infinite origin are NaN.
  return spread.origin + where(isfinite(spread.origin), spread.shift / spread.scale, 0);
}

Tensor Standardized::variance(Size divisor) const {
  return spread.squares / ScalarOf(divisor, DTypeOf(value)) / spread.scale / spread.scale;
}

Standardized Standardize(const Tensor& x, const Axes& axes, double epsilon) {
  const Reducer reducer(x, axes);
  const Reducer::Spread spread = reducer.SpreadOf(x, std::sqrt(epsilon));
  const Tensor variance = spread.squares / ScalarOf(reducer.count(), DTypeOf(x));
  return {(spread.offsets - spread.shift) * InverseDeviation(variance, epsilon, spread.scale),
          spread};
}

void CheckEpsilon(double epsilon) {
  if (!(epsilon >= 0)) Fail<ValueError>("epsilon cannot be negative, but is ", epsilon);
}

// A 16-bit x stays so beside f32 weights, as in PyTorch.
DType NormType(const Input& x, DType weight) {
  if (!IsFloat(DTypeOf(x))) Fail<ShapeError>("it needs floats, but the type is ", DTypeOf(x));
  return DelicateType(weight == kernels::LaneOf(DTypeOf(x)) ? DTypeOf(x)
                                                            : Promote(DTypeOf(x), weight));
}

}  // namespace internal

using namespace internal;

namespace {

// The last axes of x, which have the shape of the weight or bias.
Axes AxesUnder(const Input& x, const Input& parameter, const char* name) {
  const Shape& shape = ShapeOf(x);
  const int first = shape.rank() - ShapeOf(parameter).rank();
  if (first < 0 || first == shape.rank() ||
      !RequireEqual(graph::Part(shape, first, shape.rank()), ShapeOf(parameter))) {
    Fail<ShapeError>("the ", name, " must have the last axes of shape ", shape,
                     ", but its shape is ", ShapeOf(parameter));
  }
  std::vector<int> axes;
  for (int axis = first; axis < shape.rank(); ++axis) axes.push_back(axis);
  return axes;
}

}  // namespace

Tensor layer_norm(Input x, Input weight, Input bias, double epsilon) {
  const Call call("layer_norm", x);
  CheckEpsilon(epsilon);
  const Axes axes = AxesUnder(x, weight, "weight");
  if (!RequireEqual(ShapeOf(weight), ShapeOf(bias))) {
    Fail<ShapeError>("the weight's shape is ", ShapeOf(weight), ", so the bias cannot have shape ",
                     ShapeOf(bias));
  }
  const DType dtype = NormType(x, Promote(DTypeOf(weight), DTypeOf(bias)));
  const DType lane = kernels::LaneOf(dtype);
  const Tensor standard = Standardize(Cast(x.tensor(), lane), axes, epsilon).value;
  return Cast(standard * Cast(weight.tensor(), lane) + Cast(bias.tensor(), lane), dtype);
}

Tensor layer_norm(Input x, Input weight, double epsilon) {
  const Call call("layer_norm", x);
  return layer_norm(x, weight, full(ShapeOf(weight), -0.0, DTypeOf(weight)), epsilon);
}

Tensor rms_norm(Input x, Input weight, double epsilon) {
  const Call call("rms_norm", x);
  CheckEpsilon(epsilon);
  const Axes axes = AxesUnder(x, weight, "weight");
  const DType dtype = NormType(x, DTypeOf(weight));
  const Tensor wide = Cast(x.tensor(), kernels::LaneOf(dtype));
  const Reducer reducer(wide, axes);
  const Tensor scale = reducer.SafeScale(wide, std::sqrt(epsilon));
  const Tensor scaled = wide * scale;
  const Tensor standard = scaled * InverseDeviation(reducer.Mean(square(scaled)), epsilon, scale);
  return Cast(standard * Cast(weight.tensor(), DTypeOf(wide)), dtype);
}

}  // namespace lull
