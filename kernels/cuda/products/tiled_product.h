// Our own matrix product, for what NVIDIA's libraries do not take.
#pragma once

#include <cstdint>
#include <string_view>

#include "kernels/cuda/codegen/kernel_text.h"

namespace lull::kernels::cuda {

// out[batch, m, n] = or += the sum over k of left(m, k) right(k, n), in out's lane type.
struct TiledProduct {
  Dims batch;  // At least one axis.
  int64_t m, n, k;
  View out;
  bool add = false;
};

// `operands` has statements that define `left` and `right`, which return a Lane. They may use what
// `text` declares, `product`, which counts through `batch`, and MatrixAt.
void LowerTiledProduct(const TiledProduct& product, KernelText text, std::string_view operands,
                       Lowering& out);

}  // namespace lull::kernels::cuda
