// The two ways to compute a convolution's part. Neither adds the bias.
#pragma once

#include "kernels/cuda/lowering.h"

namespace lull::kernels::cuda {

// False, with nothing appended, if cuDNN has no engine for it.
bool LowerCudnnConvolution(const ConvolutionKernel& kernel, Lowering& out);
void LowerTiledConvolution(const ConvolutionKernel& kernel, Lowering& out);

}  // namespace lull::kernels::cuda
