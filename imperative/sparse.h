// A sparse tensor is lowered as it is recorded, so Programs, passes and derivative rules see only
// dense parts. Its node stands for the dense value, which runs only if an op asks for that.
#pragma once

#include "imperative/record.h"

namespace lull::internal {

// Null for a dense tensor.
inline const graph::SparseDetail* SparseOf(const Node* node) {
  return node->op == Op::kSparse ? &std::get<graph::SparseDetail>(*node->detail) : nullptr;
}

// The nodes that hold their values: a sparse tensor's parts, or a dense one's own.
std::vector<Node*> StoredNodes(const Tensors& tensors);

// For a dense matrix or vector b of a lane type.
Tensor CsrTimesDense(const Tensor& a, const Tensor& b);

// Copies the parts of a sparse tensor.
Tensor MoveSparse(const Tensor& x, DeviceIndex device);

}  // namespace lull::internal
