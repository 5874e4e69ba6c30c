// Sparse storage. A sparse tensor has a shape and a value like any other, and takes memory only for
// its entries. matmul multiplies a CSR matrix by a dense matrix or vector entry by entry. Negation,
// scaling, conversion, and the sum or difference of two with one storage and shape stay sparse.
// Every other op works on the dense value, as explain shows. Gradients flow into the entries'
// values.
#pragma once

#include "lull/tensor.h"
#include "lull/types.h"

namespace lull {

// The matrix whose row r has values[i] in column columns[i], for offsets[r] <= i < offsets[r + 1].
// Entries for the same place add up. A column or an offset that is out of range, or below the one
// before it in its row, is a ValueError at the read.
Tensor csr(Input values, Input columns, Input offsets, const Shape& shape);
// The tensor whose row rows[i] is values[i], and whose other rows are zero. Likewise.
Tensor row_sparse(Input values, Input rows, const Shape& shape);
// The tensors that csr or row_sparse takes, in that order, with i64 indices.
Tensors parts(Input sparse);

// The same value. Going to sparse storage keeps the elements, or rows, that are not all zero, and
// reads x to count them. Going to quantized storage rounds, as quantize does by default.
Tensor to_storage(Input x, Storage storage);

}  // namespace lull
