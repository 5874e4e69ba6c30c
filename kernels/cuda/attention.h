// The two ways to compute attention, or its gradients.
#pragma once

#include <optional>

#include "kernels/cuda/lowering.h"

namespace lull::kernels::cuda {

// Where the gradients go. Each has its operand's sizes, and contiguous rows.
struct AttentionGradients {
  View q, k, v;
};
// Of a kernel that has a cotangent.
AttentionGradients GradientsOf(const AttentionKernel& kernel);

// False, with nothing appended, if cuDNN's fused kernels do not apply.
bool LowerCudnnAttention(const AttentionKernel& kernel, Lowering& out);
void LowerBlockedAttention(const AttentionKernel& kernel, Lowering& out);

}  // namespace lull::kernels::cuda
