// The ops that work on a sparse tensor's entries.
#pragma once

#include "imperative/ops/sparse.h"
#include "lull/convolution.h"

namespace lull::internal {

inline bool IsSparse(const Operand& x) {
  const Node* node = Access::node(x.tensor());
  return node != nullptr && node->op == Op::kSparse;
}

// For a dense matrix or vector b of a lane type.
Tensor CsrTimesDense(const Tensor& a, const Tensor& b);

// These are undefined where the result would be dense.
using BinaryOp = Tensor (*)(Operand, Operand);
// a + b or a - b, of one shape and storage.
Tensor SparseSum(BinaryOp op, const Operand& a, const Operand& b);
// x * factor or x / factor, for a scalar tensor or a number that leaves a zero as it is.
Tensor SparseScaled(BinaryOp op, const Operand& x, const Operand& factor);

}  // namespace lull::internal
