// Special functions. They fuse like any elementwise op, and integers give the default float.
#pragma once

#include "lull/tensor.h"

namespace lull {

// The logarithm of the gamma function's absolute value, and its derivatives. The order is at
// most 16.
Tensor lgamma(Input x);
Tensor digamma(Input x);
Tensor polygamma(int order, Input x);

Tensor erfc(Input x);
Tensor erfinv(Input x);
// The standard normal distribution's CDF, its logarithm and its inverse.
Tensor ndtr(Input x);
Tensor log_ndtr(Input x);
Tensor ndtri(Input p);

Tensor log_sigmoid(Input x);
// log(exp(a) + exp(b))
Tensor logaddexp(Operand a, Operand b);
// x log(y), but 0 where x is 0 and y is not NaN.
Tensor xlogy(Operand x, Operand y);

}  // namespace lull
