// Elementwise ops. Operands broadcast as in NumPy, and their types promote as in PyTorch.
#pragma once

#include "lull/tensor.h"

namespace lull {

// Integers wrap on overflow. On booleans + is "or", * is "and", and - is an error.
Tensor operator+(Operand a, Operand b);
Tensor operator-(Operand a, Operand b);
Tensor operator*(Operand a, Operand b);
Tensor operator-(Input x);
// Integers give the default float.
Tensor operator/(Operand a, Operand b);
// These follow the divisor's sign. An integer division by zero is a ValueError at the read.
Tensor operator%(Operand a, Operand b);
Tensor floor_divide(Operand a, Operand b);

// Comparisons give booleans.
Tensor operator==(Operand a, Operand b);
Tensor operator!=(Operand a, Operand b);
Tensor operator<(Operand a, Operand b);
Tensor operator<=(Operand a, Operand b);
Tensor operator>(Operand a, Operand b);
Tensor operator>=(Operand a, Operand b);

// Bitwise on integers, logical on booleans.
Tensor operator&(Operand a, Operand b);
Tensor operator|(Operand a, Operand b);
Tensor operator^(Operand a, Operand b);
Tensor operator~(Input x);
// Of integers. A right shift copies the sign, and a negative count shifts all the bits out.
Tensor left_shift(Operand x, Operand bits);
Tensor right_shift(Operand x, Operand bits);

// These rebind this handle only.
Tensor& operator+=(Tensor& a, Operand b);
Tensor& operator-=(Tensor& a, Operand b);
Tensor& operator*=(Tensor& a, Operand b);
Tensor& operator/=(Tensor& a, Operand b);

// Atomic writes. The result must keep the variable's shape and kind of type.
Variable& operator+=(Variable& a, Operand b);
Variable& operator-=(Variable& a, Operand b);
Variable& operator*=(Variable& a, Operand b);
Variable& operator/=(Variable& a, Operand b);

// These keep the type. round takes halves to the even neighbour, and the sign of NaN is NaN.
Tensor abs(Input x);
Tensor sign(Input x);
Tensor floor(Input x);
Tensor ceil(Input x);
Tensor trunc(Input x);
Tensor round(Input x);
Tensor square(Input x);

// Integers give the default float. Each is within 4 ulp over its whole range.
Tensor sqrt(Input x);
Tensor rsqrt(Input x);
Tensor exp(Input x);
Tensor exp2(Input x);
Tensor expm1(Input x);
Tensor log(Input x);
Tensor log2(Input x);
Tensor log10(Input x);
Tensor log1p(Input x);
Tensor sin(Input x);
Tensor cos(Input x);
Tensor tan(Input x);
Tensor asin(Input x);
Tensor acos(Input x);
Tensor atan(Input x);
Tensor sinh(Input x);
Tensor cosh(Input x);
Tensor tanh(Input x);
Tensor asinh(Input x);
Tensor acosh(Input x);
Tensor atanh(Input x);
Tensor erf(Input x);
Tensor sigmoid(Input x);
Tensor atan2(Operand y, Operand x);
Tensor hypot(Operand a, Operand b);

// c128 from f64, and else c64. docs/science.md lists the ops that take those.
Tensor complex(Operand real, Operand imaginary);
// These take real numbers too.
Tensor real(Input x);
Tensor imag(Input x);
Tensor conj(Input x);
Tensor angle(Input x);

// These give booleans.
Tensor isnan(Input x);
Tensor isinf(Input x);
Tensor isfinite(Input x);

// A negative power of an integer is a ValueError.
Tensor pow(Operand base, Operand exponent);
// NaN wins. Equal operands share the gradient.
Tensor maximum(Operand a, Operand b);
Tensor minimum(Operand a, Operand b);
// The gradient goes to x wherever low <= x <= high.
Tensor clip(Input x, Operand low, Operand high);
// a where the condition is not zero, else b. The side not taken gets a zero gradient, never NaN.
Tensor where(Input condition, Operand a, Operand b);

// Activations, as PyTorch defines them.
Tensor relu(Input x);
Tensor leaky_relu(Input x, double slope = 0.01);
Tensor elu(Input x, double alpha = 1);
Tensor silu(Input x);
Tensor softplus(Input x);
Tensor gelu(Input x);
Tensor gelu_tanh(Input x);

}  // namespace lull
