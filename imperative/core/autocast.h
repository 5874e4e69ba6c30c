// The types that ops use, with or without Autocast.
#pragma once

#include "imperative/core/record.h"

namespace lull::internal {

// The type of a matmul, convolution or attention whose operands promote to `dtype`.
inline DType ProductType(DType dtype) {
  return IsFloat(dtype) && dtype != f64 ? graph::modes.autocast.value_or(dtype) : dtype;
}

// An operand of a product of that type, in the lanes in which it is computed.
inline Tensor Factor(const Tensor& x, DType product) {
  return Cast(graph::modes.autocast ? Cast(x, product) : x, kernels::LaneOf(product));
}

// The type of a softmax, norm or loss that would otherwise have `dtype`.
inline DType DelicateType(DType dtype) {
  return graph::modes.autocast && IsFloat(dtype) ? kernels::LaneOf(dtype) : dtype;
}

}  // namespace lull::internal
