// Matrix products, softmax and losses.
#pragma once

#include <cstdint>

#include "lull/tensor.h"

namespace lull {

// NumPy's matmul: leading axes broadcast, and a vector counts as one row or one column.
Tensor matmul(Input a, Input b);
// x times the transposed weight, plus the bias. weight: [out, in].
Tensor linear(Input x, Input weight, const Tensor& bias = {});
// The same for a layer's variable, which may be undefined too.
Tensor linear(Input x, Input weight, const std::same_as<Variable> auto& bias) {
  return linear(x, weight, bias.defined() ? bias.value() : Tensor());
}

Tensor softmax(Input x, int axis = -1);
Tensor log_softmax(Input x, int axis = -1);

enum class Reduction : uint8_t { mean, sum, none };

struct CrossEntropyOptions {
  double label_smoothing = 0;
  int64_t ignore_index = -100;  // Such labels add no loss, and the mean does not count them.
  Reduction reduction = Reduction::mean;
};
// Classes are on the last axis, and the labels are integers of the other axes' shape. A label out
// of range is a ValueError at the read.
Tensor cross_entropy(Input logits, Input labels, CrossEntropyOptions options = {});
// Both must have the same shape.
Tensor mse_loss(Input prediction, Input target, Reduction reduction = Reduction::mean);

}  // namespace lull
