// One matrix product on one thread.
#pragma once

#include <cstddef>
#include <cstdint>

#include "lull/types.h"

namespace lull::kernels::cpu {

// Strides are in elements.
struct Matrix {
  std::byte* data;
  int64_t row_stride, column_stride;
};

// c[m, n] = a[m, k] b[k, n], with no size 0. c's rows are contiguous.
struct Gemm {
  int64_t m, n, k;
  Matrix a, b, c;
};
using GemmFunction = void (*)(const Gemm&);

// For the lane types that oneDNN lacks: f64, i32 and i64.
GemmFunction HighwayGemm(DType dtype);

}  // namespace lull::kernels::cpu
