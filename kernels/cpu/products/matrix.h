#pragma once

#include <cstddef>
#include <cstdint>

#include "kernels/cpu/loops/copy_block.h"
#include "kernels/ir/kernel.h"

namespace lull::kernels::cpu {

// Strides are in elements.
struct Matrix {
  Matrix At(int64_t row, int64_t column) const {
    return {data + (row * row_stride + column * column_stride) * SizeOf(dtype), dtype, row_stride,
            column_stride};
  }
  Matrix Transposed() const { return {data, dtype, column_stride, row_stride}; }
  int64_t row_bytes() const { return row_stride * SizeOf(dtype); }
  Plane plane() const { return {data, row_bytes(), column_stride * SizeOf(dtype)}; }

  std::byte* data;
  DType dtype;
  int64_t row_stride, column_stride = 1;
};

// The type and strides of each matrix of a stack.
inline Matrix LayoutOf(const View& view) {
  return {nullptr, view.dtype, view.strides.end()[-2], view.strides.back()};
}

// Matrix number `index` of a stack with those sizes.
inline Matrix MatrixAt(const View& view, const Frame& frame, const Dims& stack, int64_t index) {
  int64_t offset = 0;
  for (size_t axis = stack.size(); index > 0 && axis-- > 0; index /= stack[axis])
    offset += index % stack[axis] * view.strides[axis];
  Matrix matrix = LayoutOf(view);
  matrix.data = view.address.In(frame) + offset * SizeOf(view.dtype);
  return matrix;
}

// Between matrices of one type.
inline void Copy(const Matrix& to, const Matrix& from, int64_t rows, int64_t columns) {
  BlockCopierFor(SizeOf(to.dtype))(to.plane(), from.plane(), rows, columns);
}

// The size of the fewest equal pieces, each a multiple, that have about `most` or less.
constexpr int64_t EvenPiece(int64_t size, int64_t most, int64_t multiple = 1) {
  if (size <= most) return size;
  return RoundUp(DivideRoundingUp(size, DivideRoundingUp(size, most)), multiple);
}

// At least that many bytes, in an odd number of cache lines. Rows so far apart lie in different
// sets of a cache.
constexpr int64_t OddLines(int64_t bytes) { return RoundUp(bytes, 64) | 64; }

}  // namespace lull::kernels::cpu
