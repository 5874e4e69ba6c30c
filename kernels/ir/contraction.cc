#include "kernels/ir/contraction.h"

#include <variant>

namespace lull::kernels {

SumSizes SizesOf(const Contraction& contraction) {
  if (const auto* x = std::get_if<MatmulKernel>(&contraction.product))
    return {Product(x->batch) * x->m, x->n};
  const auto& x = std::get<ConvolutionKernel>(contraction.product);
  const auto& [down, across] = x.sweep;
  switch (x.result) {
    case ConvolutionKernel::kInput:
      return {x.batch * down.length * across.length, x.groups * x.in_channels};
    case ConvolutionKernel::kWeights:
      return {x.groups * x.out_channels, x.in_channels * down.size * across.size};
    case ConvolutionKernel::kOutput: break;
  }
  return {x.batch * down.places * across.places, x.groups * x.out_channels};
}

View SumsOf(const Contraction& contraction) {
  const Dims strides = {SizesOf(contraction).columns, 1};
  if (const auto* x = std::get_if<MatmulKernel>(&contraction.product))
    return {x->out, x->dtype, strides};
  const auto& x = std::get<ConvolutionKernel>(contraction.product);
  return {x.parts[x.result], x.dtype, strides};
}

double MultiplyAddsOf(const Contraction& contraction) {
  const auto product = [](auto... sizes) { return (static_cast<double>(sizes) * ...); };
  if (const auto* x = std::get_if<MatmulKernel>(&contraction.product))
    return product(Product(x->batch), x->m, x->n, x->k);
  const auto& x = std::get<ConvolutionKernel>(contraction.product);
  const auto& [down, across] = x.sweep;
  return product(x.batch, x.groups, x.in_channels, x.out_channels, down.size, down.places,
                 across.size, across.places);
}

}  // namespace lull::kernels
