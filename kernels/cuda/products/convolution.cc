#include "kernels/cuda/products/convolution.h"

#include "kernels/cuda/arrays.h"

namespace lull::kernels::cuda {

std::array<Dims, 3> DimsOf(const ConvolutionKernel& kernel) {
  const int64_t outs = kernel.groups * kernel.out_channels;
  std::array<Dims, 3> dims = {{{kernel.batch, kernel.groups * kernel.in_channels},
                               {outs, kernel.in_channels},
                               {kernel.batch, outs}}};
  for (const SweepAxis& axis : kernel.sweep) {
    dims[ConvolutionKernel::kInput].push_back(axis.length);
    dims[ConvolutionKernel::kWeights].push_back(axis.size);
    dims[ConvolutionKernel::kOutput].push_back(axis.places);
  }
  return dims;
}

void Lower(const ConvolutionKernel& kernel, Lowering& out) {
  ConvolutionKernel alike = kernel;
  // Few of cuDNN's engines give f32 from 16 bits.
  for (size_t part = 0; part < alike.parts.size(); ++part) {
    if (kernel.types[part] == kernel.dtype) continue;
    const Dims flat = {Product(DimsOf(kernel)[part])};
    const View wide = DenseScratch(flat, kernel.dtype, out);
    LowerCopy(flat, {kernel.parts[part], kernel.types[part], {1}}, wide, out);
    alike.parts[part] = wide.address;
  }
  if (!IsFloat(alike.dtype) || !LowerCudnnConvolution(alike, out))
    LowerTiledConvolution(alike, out);
}

}  // namespace lull::kernels::cuda
