// The graphs that cuDNN recognizes as fused attention. It matches them operation by operation, so
// an equal formula in another order may find no engine.
#pragma once

#include "kernels/cuda/products/cudnn_graph.h"

namespace lull::kernels::cuda {

// What a graph needs besides the kernel's own operands.
struct AttentionExtras {
  View statistics;
  // For a dropout: zeros and ones in the scores' shape and q's type, and two f32, which are the
  // factor for what is kept and its inverse.
  View kept;
  Address factors;
};

// The kernel has one batch axis. A mask has q's type, with contiguous rows.
void AddAttention(const AttentionKernel& kernel, const AttentionExtras& extras, CudnnGraph& graph);

// It reads the kernel's `out` and the statistics. `dots` is room for one more f32 for each row.
void AddAttentionGradients(const AttentionKernel& kernel, const AttentionExtras& extras,
                           const View& dots, CudnnGraph& graph);

}  // namespace lull::kernels::cuda
