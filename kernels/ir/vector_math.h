// Element types and math functions in the vector IR, each written once for every back end.
#pragma once

#include <cstdint>

#include "kernels/ir/vector_ir.h"
#include "lull/types.h"

namespace lull::kernels {

// In registers a boolean is an i32 mask, and a narrow type is widened to its lane type.
Vector Load(VectorCode& code, DType dtype, int operand);
void Store(Vector value, DType dtype, int operand);
// Rounds or wraps a lane to what dtype can hold.
Vector RoundTo(Vector value, DType dtype);
Vector Cast(Vector value, DType from, DType to);
// A comparison's mask as a boolean.
Vector ToBoolean(Vector mask);

Vector Negate(Vector x);
Vector Abs(Vector x);
// NaN wins in these two.
Vector Maximum(Vector a, Vector b);
Vector Minimum(Vector a, Vector b);

// Within 4 ulp over the whole range. f32 is computed inline; f64 calls the math library.
Vector Exp(Vector x);
Vector Expm1(Vector x);
Vector Log(Vector x);
Vector Log2(Vector x);
Vector Log1p(Vector x);
Vector Tanh(Vector x);
Vector Erf(Vector x);
Vector Sigmoid(Vector x);
Vector SigmoidSlope(Vector x);
// Within what an ulp of x would change, which in the tail is 2 x^2 ulp.
Vector Erfc(Vector x);

}  // namespace lull::kernels
