// Element types and exact operations in the vector IR, each written once for every back end.
#pragma once

#include <cstdint>

#include "kernels/ir/vector_ir.h"
#include "lull/types.h"

namespace lull::kernels {

// In registers a boolean is an i32 mask, and a narrow type is widened to its lane type.
Vector Load(VectorCode& code, DType dtype, int operand);
// The operand's element number `place`, which is an i64.
Vector LookUp(Vector place, DType dtype, int operand);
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

// As in Python. An integer divided by zero gives 0.
Vector FloorDivide(Vector a, Vector b, DType dtype);
Vector Modulo(Vector a, Vector b, DType dtype);

}  // namespace lull::kernels
