// Matrix products with any strides, of which matmuls and attention are made.
#pragma once

#include <cstdint>
#include <optional>

#include "kernels/cuda/lowering.h"

namespace lull::kernels::cuda {

// What follows a product.
struct Epilogue {
  std::optional<View> bias;  // In the result's type. Its strides are {0, 1} or {1, 0}.
  bool relu = false;         // After the bias. It keeps a NaN.
};

// out = or += a b. Views have the axes [batch..., row, column], and types as for a MatmulKernel.
struct Gemm {
  Dims batch;
  int64_t m, n, k;
  View a, b, out;
  bool add = false;
  Epilogue epilogue;  // Only for an output that is dense.
};

void LowerGemm(Gemm gemm, Lowering& out);
// In place, on its output.
void LowerEpilogueOf(const Gemm& gemm, const Epilogue& epilogue, Lowering& out);
void LowerQuantized(const MatmulKernel& kernel, Lowering& out);
void LowerMatmul(const MatmulKernel& kernel, const Epilogue& epilogue, Lowering& out);

}  // namespace lull::kernels::cuda
