// What the norms and their layers share.
#pragma once

#include "imperative/ops/reducer.h"

namespace lull::internal {

struct Standardized {
  // The input's statistics, with the axes kept.
  Tensor mean() const;
  Tensor variance(Size divisor) const;

  Tensor value;  // With mean 0 and variance 1 over the axes.
  Reducer::Spread spread;
};
// x is f32 or f64.
Standardized Standardize(const Tensor& x, const Axes& axes, double epsilon);

// Throws ValueError if it is negative or NaN.
void CheckEpsilon(double epsilon);
// The type of a norm's result. Throws ShapeError unless x is a float.
DType NormType(const Input& x, DType weight);

}  // namespace lull::internal
