// Only a quantized tensor's products have a primitive. Packing, decoding and looking up rows are
// composites over its two parts.
#pragma once

#include <functional>
#include <optional>

#include "imperative/core/autocast.h"
#include "imperative/core/record.h"

namespace lull::internal {

// Throws ShapeError or ValueError if those options cannot quantize that type.
graph::Quantization QuantizationFor(const Type& type, const QuantizeOptions& options);
kernels::QuantizedLayout LayoutOf(const Shape& shape, graph::Quantization quantization);
Shape NumbersShape(const kernels::QuantizedLayout& layout);
Shape ScalesShape(const kernels::QuantizedLayout& layout);

struct QuantizedParts {
  Tensor numbers, scales;
  graph::Quantization quantization;
};
QuantizedParts QuantizedPartsOf(const Tensor& quantized);
Tensor Assemble(const QuantizedParts& parts, const Shape& shape);
// With each part passed through the function, and decoded in that type.
Tensor WithParts(const Tensor& quantized, const std::function<Tensor(const Tensor&)>& function,
                 std::optional<DType> dtype = {});

// [indices..., the rest of its shape], for indices that have been checked.
Tensor DecodeRows(const Tensor& quantized, const Tensor& indices);
// x, of [..., terms], times a quantized matrix or its transpose, in the type of the sums.
Tensor TimesQuantized(const Tensor& x, const Tensor& matrix, bool is_transposed,
                      const ProductTypes& types, bool may_round = true);

}  // namespace lull::internal
