// A sparse tensor is lowered as it is recorded, so Programs, passes and derivative rules see only
// dense parts. Its node stands for the dense value, which runs only if an op asks for that.
#pragma once

#include <cstdint>
#include <functional>
#include <vector>

#include "imperative/core/record.h"

namespace lull::internal {

// The nodes that hold their values: a sparse or quantized tensor's parts, or a dense one's own.
absl::InlinedVector<Node*, 4> StoredNodes(const Tensors& tensors);

// Entries past the count are zeros, at index 0.
struct SparseParts {
  Tensor values, indices, offsets, count;

  int64_t capacity() const { return ShapeOf(indices)[0]; }
};
SparseParts PartsOf(const Tensor& sparse);
Tensor Assemble(Storage storage, const SparseParts& parts, const Shape& shape,
                std::shared_ptr<const SparseTerms> terms = nullptr);
// Equal parts with each index once, in order. The indices lie below the limit.
SparseParts Coalesced(const SparseParts& parts, Size limit);

// Keeps the rows of `items` whose flag is set, which must fit. The indices are their positions.
SparseParts Compress(const Tensor& items, const Tensor& flags, int64_t capacity);

// Four to each doubling, so that tensors with about as many entries share their plans.
int64_t CapacityFor(int64_t count);
// x, with zeros in its rows from `count` on.
Tensor FirstRows(const Tensor& x, const Tensor& count);
// Adds up the rows of values at those places, which have been checked.
Tensor AddToZeros(const Shape& shape, const Tensor& places, const Tensor& values);
// The row of each CSR entry.
Tensor RowsOf(const SparseParts& parts);

// Converts the parts of a sparse tensor.
Tensor ConvertSparse(const Tensor& x, DType dtype, DeviceIndex device);
// One whose parts the function makes.
Tensor SparseStandIn(Storage storage, const Type& type,
                     const std::function<Tensor(const Type&)>& make);

}  // namespace lull::internal
