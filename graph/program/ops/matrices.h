// What the rules of ops over stacks of matrices share.
#pragma once

#include <optional>

#include "graph/program/value.h"
#include "kernels/ir/kernel.h"

namespace lull::graph {

// With the last two axes swapped.
Value Transposed(Value x);

// The cotangent for a matmul's operand i, from its other operand. It has the sums' type.
Value PullMatmul(Value other, Value cotangent, int i, Matmul matmul);

// The view with a matrix's strides as BLAS wants them, if they can be. An axis of size 1 may have
// any stride.
std::optional<kernels::View> AsBlasMatrix(const Shape& shape, kernels::View view);

}  // namespace lull::graph
