// The two ways to compute a convolution's part. All the parts have the result's type.
#pragma once

#include <array>

#include "kernels/cuda/lowering.h"

namespace lull::kernels::cuda {

// Each part's sizes, as [count, channels, axes...].
std::array<Dims, 3> DimsOf(const ConvolutionKernel& kernel);

// False, with nothing appended, if cuDNN has no engine for it.
bool LowerCudnnConvolution(const ConvolutionKernel& kernel, Lowering& out);
void LowerTiledConvolution(const ConvolutionKernel& kernel, Lowering& out);

}  // namespace lull::kernels::cuda
