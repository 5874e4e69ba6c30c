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
Vector Log1p(Vector x);
// A result that the type holds is exact. It takes integers too, for which a negative power gives 0.
Vector Pow(Vector a, Vector b);
Vector Sinh(Vector x);
Vector Cosh(Vector x);
Vector Tanh(Vector x);
Vector Sigmoid(Vector x);
Vector SigmoidSlope(Vector x);
Vector Erf(Vector x);
// Within what an ulp of x would change, which in the tail is 2 x^2 ulp.
Vector Erfc(Vector x);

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
