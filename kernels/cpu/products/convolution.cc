#include "kernels/cpu/products/convolution.h"

#include <algorithm>
#include <utility>

#include "kernels/ir/contraction.h"

namespace lull::kernels::cpu {
namespace {

using enum ConvolutionKernel::Part;

bool IsPointwise(const SweepAxis& axis) {
  return axis.size == 1 && axis.stride == 1 && axis.padding == 0;
}

// With a window of one pixel, images are matrices, and so are the weights.
MatmulKernel AsMatmul(const ConvolutionKernel& kernel) {
  const int64_t pixels = kernel.batch * PlacesOf(kernel.sweep);
  const int64_t in = kernel.in_channels, out = kernel.out_channels;
  const auto matrix = [&](ConvolutionKernel::Part part, bool transposed) {
    const int64_t stride = part == kOutput ? out : in;
    return View{kernel.parts[part], kernel.types[part],
                transposed ? Dims{1, stride} : Dims{stride, 1}};
  };
  const auto product = [&](int64_t m, int64_t n, int64_t k, const View& a, const View& b) {
    return MatmulKernel{.m = m, .n = n, .k = k, .a = a, .b = b, .dtype = kernel.dtype};
  };
  if (kernel.result == kOutput)
    return product(pixels, out, in, matrix(kInput, false), matrix(kWeights, true));
  if (kernel.result == kInput)
    return product(pixels, in, out, matrix(kOutput, false), matrix(kWeights, false));
  return product(out, in, pixels, matrix(kOutput, true), matrix(kInput, false));
}

// A direct transpose would have too many phases, or leave most of its lanes empty. A large window
// would also lie mostly outside its source.
bool SuitsSpreading(const ConvolutionKernel& kernel) {
  const SweepAxis &down = kernel.sweep.end()[-2], &across = kernel.sweep.back();
  // It multiplies by one plane of the window at a time.
  if (down.size * across.size < std::min<int64_t>(TapsOf(kernel.sweep), 9)) return false;
  const bool is_depthwise = kernel.in_channels == 1 && kernel.out_channels == 1;
  if (!is_depthwise && std::min(down.stride, down.size) * std::min(across.stride, across.size) > 16)
    return true;
  return kernel.groups == 1 && kernel.in_channels <= 4 &&
         (kernel.out_channels >= 16 || down.size * across.size > 256);
}

}  // namespace

Method MethodFor(const ConvolutionKernel& kernel) {
  if (kernel.groups == 1 && std::ranges::all_of(kernel.sweep, IsPointwise))
    return MethodFor(AsMatmul(kernel));
  const bool is_depthwise = kernel.in_channels == 1 && kernel.out_channels == 1;
  if (kernel.result == kWeights)
    return is_depthwise && kernel.groups > 1 ? DepthwiseWeightGradient(kernel)
                                             : WeightGradient(kernel);
  if (kernel.result == kInput && SuitsSpreading(kernel)) return SpreadingConvolution(kernel);
  const Correlation x(kernel, /*transposed=*/kernel.result == kInput);
  if (is_depthwise) return DepthwiseConvolution(x);
  std::optional<Method> winograd = WinogradConvolution(x);
  return winograd ? *std::move(winograd) : DirectConvolution(x);
}

}  // namespace lull::kernels::cpu
