// Transcendental functions of f32 and f64 in the vector IR, within 4 ulp over the whole range.
// They may leave dead code.
#pragma once

#include <utility>

#include "kernels/ir/vector_ir.h"

namespace lull::kernels {

// In exponentials.cc.
Vector Exp(Vector x);
Vector Expm1(Vector x);
Vector Log(Vector x);
Vector Log2(Vector x);
Vector Log10(Vector x);
Vector Log1p(Vector x);
Vector Exp2(Vector x);
// A result that the type holds is exact. It takes integers too, for which a negative power gives 0.
Vector Pow(Vector a, Vector b);
Vector Sinh(Vector x);
Vector Cosh(Vector x);
Vector Tanh(Vector x);
Vector Asinh(Vector x);
Vector Acosh(Vector x);
Vector Atanh(Vector x);
Vector Hypot(Vector a, Vector b);
Vector Sigmoid(Vector x);
Vector SigmoidSlope(Vector x);

// In error_functions.cc. These and the next are as accurate as docs/numbers.md says.
Vector Erf(Vector x);
Vector Erfc(Vector x);
Vector Erfinv(Vector x);
// The standard normal distribution's CDF, its inverse, its logarithm, and the slope of that.
Vector Ndtr(Vector x);
Vector Ndtri(Vector p);
Vector LogNdtr(Vector x);
Vector LogNdtrSlope(Vector x);

// In gamma_functions.cc.
Vector Lgamma(Vector x);
// That derivative of digamma.
Vector Polygamma(int order, Vector x);

// In trigonometry.cc.
Vector Sin(Vector x);
Vector Cos(Vector x);
std::pair<Vector, Vector> SinAndCos(Vector x);
Vector Tan(Vector x);
Vector Asin(Vector x);
Vector Acos(Vector x);
Vector Atan(Vector x);
Vector Atan2(Vector y, Vector x);

}  // namespace lull::kernels
