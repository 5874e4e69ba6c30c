#include "imperative/normalization.h"

#include <vector>

#include "imperative/autocast.h"
#include "imperative/promotion.h"

namespace lull {
namespace internal {

Standardized Standardize(const Tensor& x, const Axes& axes, double epsilon) {
  const Tensor middle = mean(x, axes, /*keep_dims=*/true);
  const Tensor centered = x - middle;
  const Tensor variance = mean(square(centered), axes, /*keep_dims=*/true);
  return {centered * rsqrt(variance + epsilon), middle, variance};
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

Tensor rms_norm(Input x, Input weight, double epsilon) {
  const Call call("rms_norm", x);
  CheckEpsilon(epsilon);
  const Axes axes = AxesUnder(x, weight, "weight");
  const DType dtype = NormType(x, DTypeOf(weight));
  const Tensor wide = Cast(x.tensor(), kernels::LaneOf(dtype));
  const Tensor scaled = wide * rsqrt(mean(square(wide), axes, /*keep_dims=*/true) + epsilon);
  return Cast(scaled * Cast(weight.tensor(), DTypeOf(wide)), dtype);
}

}  // namespace lull
