// The methods for convolutions. Results are matrices with a row for each pixel.
#pragma once

#include <optional>

#include "kernels/cpu/bind.h"
#include "kernels/cpu/products/method.h"
#include "kernels/cpu/products/taps.h"
#include "kernels/ir/kernel.h"

namespace lull::kernels::cpu {

Method DirectConvolution(const Correlation& x);
// For groups of one channel each.
Method DepthwiseConvolution(const Correlation& x);
// Empty unless it is faster. What it finds not to be finite, it computes again directly.
std::optional<Method> WinogradConvolution(const Correlation& x);

// The gradient for the input, by way of each place's patch.
Method SpreadingConvolution(const ConvolutionKernel& kernel);

// The gradient for the weights, whose rows are those of the weights.
Method WeightGradient(const ConvolutionKernel& kernel);
Method DepthwiseWeightGradient(const ConvolutionKernel& kernel);

// For a kernel with passed slots.
Executable BindChain(const ContractionKernel& kernel, bool jit);

}  // namespace lull::kernels::cpu
