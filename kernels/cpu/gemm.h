// One matrix product on one thread.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>

#include "lull/types.h"

namespace lull::kernels::cpu {

// Strides are in elements, and one of them is 1.
struct Matrix {
  std::byte* data;
  int64_t row_stride, column_stride;
};

// c[m, n] = a[m, k] b[k, n], with no size 0. c's rows are contiguous.
struct Gemm {
  int64_t m, n, k;
  Matrix a, b, c;
};

// For any lane type and shape, with no set-up.
using GemmFunction = void (*)(const Gemm&);
GemmFunction HighwayGemm(DType dtype);

// For f32 products with the sizes and strides of `layout`, whose addresses are ignored.
struct PreparedGemm {
  std::function<void(const Gemm&, std::byte* scratch)> run;
  int64_t scratch_bytes;
};
// Empty if oneDNN has only its reference code for them, which is far slower than Highway.
std::optional<PreparedGemm> DnnlGemm(const Gemm& layout);

}  // namespace lull::kernels::cpu
