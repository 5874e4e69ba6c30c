#include "kernels/cuda/attention.h"

namespace lull::kernels::cuda {

bool LowerCudnnAttention(const AttentionKernel& /*kernel*/, Lowering& /*out*/) { return false; }

}  // namespace lull::kernels::cuda
