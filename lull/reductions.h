// Reductions. keep_dims leaves each reduced axis with size 1. 16-bit floats accumulate in f32.
#pragma once

#include "lull/tensor.h"
#include "lull/types.h"

namespace lull {

// Integers and booleans give i64.
Tensor sum(Input x, const Axes& axes = {}, bool keep_dims = false);
Tensor prod(Input x, const Axes& axes = {}, bool keep_dims = false);
// Running totals and products along the axis. Floats accumulate in a wider type.
Tensor cumsum(Input x, int axis);
Tensor cumprod(Input x, int axis);

// NaN wins, and ties share the gradient. Reducing an empty axis is a ShapeError.
Tensor max(Input x, const Axes& axes = {}, bool keep_dims = false);
Tensor min(Input x, const Axes& axes = {}, bool keep_dims = false);
// The i64 index of the first extreme value, or of the first NaN.
Tensor argmax(Input x, int axis = -1);
Tensor argmin(Input x, int axis = -1);

// Integers give the default float.
Tensor mean(Input x, const Axes& axes = {}, bool keep_dims = false);
Tensor l2_norm(Input x, const Axes& axes = {}, bool keep_dims = false);
Tensor logsumexp(Input x, const Axes& axes = {}, bool keep_dims = false);
// The divisor is the count less ddof.
Tensor var(Input x, const Axes& axes = {}, bool keep_dims = false, int ddof = 0);
Tensor stddev(Input x, const Axes& axes = {}, bool keep_dims = false, int ddof = 0);

// Whether any, or all, elements are not zero.
Tensor any_of(Input x, const Axes& axes = {}, bool keep_dims = false);
Tensor all_of(Input x, const Axes& axes = {}, bool keep_dims = false);

// Reads whether |a - b| <= atol + rtol * |b| everywhere. NaN is close to nothing.
bool allclose(Input a, Operand b, double rtol = 1e-5, double atol = 1e-8);

}  // namespace lull
