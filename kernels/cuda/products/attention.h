// The two ways to compute attention, or its gradients.
#pragma once

#include "kernels/cuda/lowering.h"

namespace lull::kernels::cuda {

// False, with nothing appended, if cuDNN's fused kernels do not apply.
bool LowerCudnnAttention(const AttentionKernel& kernel, Lowering& out);
void LowerBlockedAttention(const AttentionKernel& kernel, Lowering& out);

}  // namespace lull::kernels::cuda
