#include "kernels/cuda/attention.h"

namespace lull::kernels::cuda {

void Lower(const AttentionKernel& kernel, Lowering& out) {
  if (!LowerCudnnAttention(kernel, out)) LowerBlockedAttention(kernel, out);
}

}  // namespace lull::kernels::cuda
