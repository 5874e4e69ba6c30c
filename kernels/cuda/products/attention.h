// The ways to compute attention, or its gradients.
#pragma once

#include <string_view>

#include "kernels/cuda/codegen/kernel_text.h"
#include "kernels/cuda/lowering.h"

namespace lull::kernels::cuda {

// False, with nothing appended, if cuDNN's fused kernels do not apply.
bool LowerCudnnAttention(const AttentionKernel& kernel, Lowering& out);
void LowerBlockedAttention(const AttentionKernel& kernel, Lowering& out);
// For a kernel with a length.
void LowerCachedAttention(const AttentionKernel& kernel, Lowering& out);
// For what cuDNN has written. Rows are contiguous and aligned, and a mask has q's type.
Generated RepairResult(const AttentionKernel& kernel);
Generated RepairGradients(const AttentionKernel& kernel);

// [batch..., key head, head that shares it, query], and the strides along those to a view's row.
Dims DimsOfQueries(const AttentionKernel& kernel);
Dims StridesOfQueries(const AttentionKernel& kernel, const View& view);
// The same to the first row of a view of keys or values.
Dims StridesOfKeys(const View& view);
// Declares T, q, k, v, scale and width, with each array's strides and its steps within a head.
void DeclareOperands(const AttentionKernel& kernel, KernelText& text);
// Declares probability, seed, draw and first_draw.
void DeclareDropout(const AttentionKernel::Dropout& dropout, DType lane, KernelText& text);

inline constexpr std::string_view kExpText = R"(
INLINE f32 Grown(f32 x) { return expf(x); }
INLINE f64 Grown(f64 x) { return exp(x); }
)";

}  // namespace lull::kernels::cuda
