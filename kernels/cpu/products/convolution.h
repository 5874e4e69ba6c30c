// The ways to run a convolution. Each takes the number of workers to run on, and leaves the cost
// out.
#pragma once

#include <optional>

#include "kernels/ir/kernel.h"

namespace lull::kernels::cpu {

// For any lane type and shape, with no set-up.
Executable PatchConvolution(const ConvolutionKernel& kernel, int workers);

// For some gradients of f32 weights on AVX2, where oneDNN's are slower. Empty for the rest.
std::optional<Executable> PanelConvolution(const ConvolutionKernel& kernel, int workers);

// For f32. Empty if oneDNN has no tuned code for the shape. Weights that it reads must be packed.
std::optional<Executable> DnnlConvolution(const ConvolutionKernel& kernel, int workers);
std::optional<PackKernel> DnnlPacking(const ConvolutionKernel& kernel, int workers);
Executable DnnlPack(const PackKernel& kernel, int workers);

}  // namespace lull::kernels::cpu
