// Copies between strided matrices: by vectors and shuffles where the strides allow. No copy touches
// a byte outside its elements' span.
#pragma once

#include <cstddef>
#include <cstdint>

namespace lull::kernels::cpu {

// Strides are in bytes.
struct Plane {
  std::byte* data;
  int64_t row_stride, column_stride;
};

using BlockCopier = void (*)(Plane to, Plane from, int64_t rows, int64_t columns);

// For elements of 1, 2, 4 or 8 bytes.
BlockCopier BlockCopierFor(int64_t element_bytes);
// Writes what IndexAt gives for each element of `from`, into contiguous rows.
BlockCopier IndexWriter(int64_t element_bytes);

}  // namespace lull::kernels::cpu
