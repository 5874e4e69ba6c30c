// The graphs that cuDNN recognizes as fused attention. It matches them operation by operation, so
// an equal formula in another order may find no engine.
#pragma once

#include "kernels/cuda/products/cudnn_graph.h"

namespace lull::kernels::cuda {

// The kernel has one batch axis, no mask and no dropout, and each of its rows sees a key.
// `statistics` gets the logarithm of each row's softmax sum, as f32.
void AddAttention(const AttentionKernel& kernel, const View& statistics, CudnnGraph& graph);

// It reads the kernel's `out` and the statistics, as the first graph wrote them. `dots` is room for
// one more f32 for each row.
void AddAttentionGradients(const AttentionKernel& kernel, const View& statistics, const View& dots,
                           CudnnGraph& graph);

}  // namespace lull::kernels::cuda
