// Quantized storage. Such a tensor means its decoded value, in the weight's float type, so a
// model's code does not change. linear, matmul and take read the packed form, and any other op
// decodes it for as long as it runs. Gradients flow past it to the other operand, and never into
// it.
#pragma once

#include <optional>

#include "lull/tensor.h"

namespace lull {

class Parameters;

struct QuantizeOptions {
  int bits = 8;    // 8 or 4.
  int group = 32;  // Weights that share a scale, within a row: all axes but the first. 0: the row.
  // Whether a product may round its other operand to 8 bits too, which is several times as fast.
  bool activations = true;

  bool operator==(const QuantizeOptions&) const = default;
};
// The weight needs two axes or more. A group that holds a NaN or an infinity decodes as NaN.
Tensor quantize(Input weight, QuantizeOptions options = {});
// Quantizes in place, and freezes, each float variable of two or more axes. No other thread may use
// them meanwhile.
void quantize(const Parameters& parameters, QuantizeOptions options = {},
              Location = Location::current());
// Empty for other storage. The group is at most the row's length, and never 0.
std::optional<QuantizeOptions> quantization_of(Input x);

}  // namespace lull
