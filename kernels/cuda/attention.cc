#include "kernels/cuda/attention.h"

#include "kernels/cuda/arrays.h"

namespace lull::kernels::cuda {

AttentionGradients GradientsOf(const AttentionKernel& kernel) {
  const auto from_head = [&](int64_t head) { return From(kernel.out, kernel.batch.size(), head); };
  return {kernel.out, from_head(kernel.heads), from_head(kernel.heads + kernel.key_heads)};
}

void Lower(const AttentionKernel& kernel, Lowering& out) {
  if (!LowerCudnnAttention(kernel, out)) LowerBlockedAttention(kernel, out);
}

}  // namespace lull::kernels::cuda
