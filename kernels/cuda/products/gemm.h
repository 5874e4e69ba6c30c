// Matrix products with any strides, of which matmuls and attention are made.
#pragma once

#include <cstdint>
#include <optional>

#include "kernels/cuda/lowering.h"

namespace lull::kernels::cuda {

// What follows a product.
struct Epilogue {
  std::optional<View> bias;  // As for a MatmulKernel.
  bool relu = false;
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
// In place, on a dense stack of matrices.
void LowerEpilogue(const Epilogue& epilogue, const Dims& dims, const View& values, Lowering& out);

}  // namespace lull::kernels::cuda
