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
      : factors(IsFloat(dtype) && dtype != f64 ? graph::modes.autocast.dtype.value_or(dtype)
                                               : dtype),
        result(named.value_or(factors)),
        sums(kernels::LaneOf(named ? Promote(kernels::LaneOf(factors), *named) : factors)) {}

  // An operand, as the product is recorded with it: as it is stored, if the sums are wider.
  Tensor Factor(const Tensor& x) const;
  // For what is computed in the sums' type.
  Tensor Term(const Tensor& x) const { return Cast(Factor(x), sums); }
  Tensor Biased(const Tensor& product, const Tensor& bias) const;
  // The type with which the product is recorded. A bias is added before the one rounding.
  DType Recorded(bool has_bias = false) const {
    return has_bias || kernels::LaneOf(result) != sums ? sums : result;
  }
  // Whether Autocast allows TF32 for a product of that kind on x's device.
  bool InTf32(Tf32 kind, const Tensor& x) const {
    return graph::modes.autocast.tf32 >= kind && factors == f32 && sums == f32 &&
           NodeOf(x)->device != graph::kHost;
  }

  DType factors, result, sums;
};

// The type of a softmax, norm or loss that would otherwise have `dtype`.
inline DType DelicateType(DType dtype) {
  return graph::modes.autocast.dtype && IsFloat(dtype) ? kernels::LaneOf(dtype) : dtype;
}

}  // namespace lull::internal
