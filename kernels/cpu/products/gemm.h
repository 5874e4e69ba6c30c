// One matrix product on one thread.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>

#include "kernels/ir/kernel.h"
#include "lull/types.h"

namespace lull::kernels::cpu {

// Strides are in elements, and one of them is 1.
struct Matrix {
  std::byte* data;
  int64_t row_stride, column_stride;
};

inline Matrix Transposed(const Matrix& matrix) {
  return {matrix.data, matrix.column_stride, matrix.row_stride};
}

// Matrix number `index` of a stack with those sizes, from a row and a column on.
inline Matrix MatrixAt(const View& view, const Frame& frame, const Dims& stack, int64_t index,
                       int64_t row, int64_t column) {
  Matrix matrix{view.address.In(frame), view.strides[stack.size()], view.strides.back()};
  int64_t offset = row * matrix.row_stride + column * matrix.column_stride;
  for (size_t axis = stack.size(); axis-- > 0; index /= stack[axis]) {
    offset += index % stack[axis] * view.strides[axis];
  }
  matrix.data += offset * SizeOf(view.dtype);
  return matrix;
}

constexpr double NsPerMultiplyAdd(DType dtype) { return dtype == f32 ? 0.014 : 0.042; }

// c[m, n] = a[m, k] b[k, n], with no size 0. c's rows are contiguous.
struct Gemm {
  int64_t m, n, k;
  Matrix a, b, c;
  bool add = false;  // Onto c.
  // Whether it must go by panels, and b's own if it has been packed. Either gives the same bits.
  std::optional<const std::byte*> panels;
};

// For any lane type and shape, with no set-up.
using GemmFunction = void (*)(const Gemm&);
GemmFunction HighwayGemm(DType dtype);

// The Highway kernel reads b as panels of so many columns, each with its rows one after another.
struct Panels {
  int64_t BytesOfOne(int64_t k) const { return RoundUp(k, width) * row_bytes; }

  int64_t width, row_bytes;
  void (*pack)(const Matrix& b, int64_t k, int64_t n, std::byte* packed);
};
Panels PanelsOf(DType dtype);
// With fewer rows or columns, it may read b as it is.
inline constexpr int64_t kMinPanelSide = 4;

// For f32, it gives the plain kernel's sums, and is faster with many rows. The bias is a row, or
// null.
using BlockedGemmFunction = void (*)(const Gemm&, const float* bias, std::byte* scratch);
BlockedGemmFunction BlockedGemm();
// Its scratch memory holds a block of b, unless that comes packed.
int64_t PackedBlockBytes(int64_t k, int64_t n);

// Fills c, of m rows and n columns, from a matrix whose strides are 0 or 1.
void Spread(DType dtype, const Matrix& from, int64_t m, int64_t n, const Matrix& c);

// For f32 products with the sizes and strides of `layout`, whose addresses and `add` are ignored.
struct PreparedGemm {
  std::function<void(const Gemm&, const Matrix& bias, std::byte* scratch)> run;
  int64_t scratch_bytes;
};
// Empty if oneDNN has no tuned code for them. A bias is one row.
std::optional<PreparedGemm> DnnlGemm(const Gemm& layout, bool has_bias);

}  // namespace lull::kernels::cpu
