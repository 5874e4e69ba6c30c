#include "kernels/cuda/products/convolution.h"

#include "kernels/cuda/arrays.h"
#include "kernels/cuda/products/gemm.h"

namespace lull::kernels::cuda {

void Lower(const ConvolutionKernel& kernel, Lowering& out) {
  if (!IsFloat(kernel.dtype) || !LowerCudnnConvolution(kernel, out)) {
    LowerTiledConvolution(kernel, out);
  }
  if (!kernel.bias) return;
  // In cuDNN's graph it would narrow the choice of engines, mostly to those that compile first.
  const Dims dims = {kernel.batch * kernel.sweep.down.places * kernel.sweep.across.places,
                     kernel.groups * kernel.out_channels};
  LowerEpilogue({.bias = View{*kernel.bias, kernel.dtype, {0, 1}}}, dims,
                {kernel.parts[ConvolutionKernel::kOutput], kernel.dtype, DenseStrides(dims)}, out);
}

}  // namespace lull::kernels::cuda
