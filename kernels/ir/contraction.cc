#include "kernels/ir/contraction.h"

#include <variant>

namespace lull::kernels {
namespace {

int64_t ProductAlong(std::span<const SweepAxis> axes, int64_t SweepAxis::*field) {
  int64_t product = 1;
  for (const SweepAxis& axis : axes) product *= axis.*field;
  return product;
}

}  // namespace

int64_t TapsOf(std::span<const SweepAxis> axes) { return ProductAlong(axes, &SweepAxis::size); }
int64_t PlacesOf(std::span<const SweepAxis> axes) { return ProductAlong(axes, &SweepAxis::places); }
int64_t PixelsOf(std::span<const SweepAxis> axes) { return ProductAlong(axes, &SweepAxis::length); }

SumSizes SizesOf(const Contraction& contraction) {
  if (const auto* x = std::get_if<MatmulKernel>(&contraction.product))
    return {Product(x->batch) * x->m, x->n};
  const auto& x = std::get<ConvolutionKernel>(contraction.product);
  switch (x.result) {
    case ConvolutionKernel::kInput: return {x.batch * PixelsOf(x.sweep), x.groups * x.in_channels};
    case ConvolutionKernel::kWeights:
      return {x.groups * x.out_channels, x.in_channels * TapsOf(x.sweep)};
    case ConvolutionKernel::kOutput: break;
  }
  return {x.batch * PlacesOf(x.sweep), x.groups * x.out_channels};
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
  return product(x.batch, x.groups, x.in_channels, x.out_channels, TapsOf(x.sweep),
                 PlacesOf(x.sweep));
}

}  // namespace lull::kernels
