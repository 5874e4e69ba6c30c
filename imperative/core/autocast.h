// The types that ops use, with or without Autocast.
#pragma once

#include <optional>

#include "imperative/core/promotion.h"
#include "imperative/core/record.h"

namespace lull::internal {

// The types of a matmul, convolution or attention whose operands promote to `dtype`. Its caller may
// have named the result's.
struct ProductTypes {
  explicit ProductTypes(DType dtype, std::optional<DType> named = {})
      : factors(IsFloat(dtype) && dtype != f64 ? graph::modes.autocast.value_or(dtype) : dtype),
        result(named.value_or(factors)),
        sums(kernels::LaneOf(named ? Promote(kernels::LaneOf(factors), *named) : factors)) {}

  // An operand, as the product is recorded with it.
  Tensor Factor(const Tensor& x) const {
    return Cast(graph::modes.autocast ? Cast(x, factors) : x, sums);
  }

  DType factors, result, sums;
};

// The type of a softmax, norm or loss that would otherwise have `dtype`.
inline DType DelicateType(DType dtype) {
  return graph::modes.autocast && IsFloat(dtype) ? kernels::LaneOf(dtype) : dtype;
}

}  // namespace lull::internal
