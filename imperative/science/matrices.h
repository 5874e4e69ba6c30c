// What the functions of lull/linalg.h share.
#pragma once

#include <string>

#include "imperative/core/record.h"
#include "lull/linalg.h"

namespace lull::internal {

using Routine = kernels::LinalgKernel::Routine;

// While it lives, products are in their operands' own type.
using NoAutocast = graph::Override<decltype(graph::modes.autocast)>;

// These throw ShapeError unless it is a stack of matrices, or of square ones.
const Shape& MatrixShape(const Tensor& a);
int64_t SideOfSquare(const Tensor& a);

inline Shape BatchOf(const Tensor& a) { return graph::Part(ShapeOf(a), 0, ShapeOf(a).rank() - 2); }
inline Tensor Turned(const Tensor& a) { return swapaxes(a, -1, -2); }

// The type of a result, and the operand in the one that is computed in.
DType LinalgType(DType dtype);
Tensor InLinalgLanes(const Tensor& a, DType dtype);

inline Tensor ApplyLinalg(Op op, std::initializer_list<Node*> inputs,
                          kernels::LinalgKernel::Mode mode) {
  return Apply(op, inputs, graph::LinalgMode{mode});
}
// Of a factorization's column-major result.
Tensor PackedRows(const Tensor& packed, int64_t first, int64_t count);

// x, which fails to be read if a matrix has a flag set. The flags have the batch's shape, and the
// problem goes on from "the matrix".
Tensor UnlessFailed(const Tensor& x, const Tensor& flags, const char* problem);

// Calls solve(b) with b as matrices, and with the batch that a and b broadcast to as its own,
// unless a is one matrix. The elements of b's batch are then more columns.
Tensor WithRightSides(const Tensor& a, const Tensor& b,
                      const std::function<Tensor(const Tensor&)>& solve);

}  // namespace lull::internal
