// Matrix products, softmax, norms, dropout and losses.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "lull/tensor.h"

namespace lull {

// NumPy's matmul: leading axes broadcast, and a vector counts as one row or one column.
Tensor matmul(Input a, Input b);
// A product may name its result's type: matmul(a, b, i32) for bytes, or f32 for bf16. The sums are
// at least as wide as the result. Narrower operands are read as they are stored.
Tensor matmul(Input a, Input b, DType result);
// NumPy's einsum, in letters and "...": einsum("bij,bjk->bik", {a, b}). Pairs are multiplied in a
// greedy order, smallest result first.
Tensor einsum(std::string_view equation, const Tensors& operands, Location = Location::current());
Tensor einsum(std::string_view equation, const Tensors& operands, DType result,
              Location = Location::current());
// x times the transposed weight, plus the bias. weight: [out, in].
Tensor linear(Input x, Input weight, const Tensor& bias = {}, std::optional<DType> result = {});
// The same for a layer's variable, which may be undefined too.
Tensor linear(Input x, Input weight, const std::same_as<Variable> auto& bias,
              std::optional<DType> result = {}) {
  return linear(x, weight, bias.defined() ? bias.value() : Tensor(), result);
}

Tensor softmax(Input x, int axis = -1);
Tensor log_softmax(Input x, int axis = -1);

// Over the last axes of x, which have the weight's shape.
Tensor layer_norm(Input x, Input weight, Input bias, double epsilon = 1e-5);
Tensor layer_norm(Input x, Input weight, double epsilon = 1e-5);
Tensor rms_norm(Input x, Input weight, double epsilon = 1e-5);
// Zeroes each element with probability p, and scales the others by 1 / (1 - p). For inference, pass
// 0.
Tensor dropout(Input x, double p);

// batch_mean divides the sum by the size of the first axis.
enum class Reduction : uint8_t { mean, sum, none, batch_mean };

struct CrossEntropyOptions {
  double label_smoothing = 0;
  int64_t ignore_index = -100;  // Such labels add no loss, and the mean does not count them.
  Reduction reduction = Reduction::mean;
  Tensor weight;  // For each class. With integer labels, the mean is weighted too.
};
// Classes are on the last axis, and the labels are integers of the other axes' shape. A label out
// of range is a ValueError at the read. Soft labels are floats of the logits' shape, and a class
// whose label is 0 adds no loss.
Tensor cross_entropy(Input logits, Input labels, CrossEntropyOptions options = {});
// Both must have the same shape.
Tensor mse_loss(Input prediction, Input target, Reduction reduction = Reduction::mean);
Tensor binary_cross_entropy_with_logits(Input logits, Input target,
                                        Reduction reduction = Reduction::mean);
struct HuberOptions {
  double delta = 1;  // Beyond this difference, the loss is linear.
  Reduction reduction = Reduction::mean;
};
Tensor huber_loss(Input prediction, Input target, HuberOptions options = {});
struct KlOptions {
  bool log_target = false;
  Reduction reduction = Reduction::mean;  // The divergence of each row averages to batch_mean.
};
// target * (log(target) - log_probabilities). A target of 0 adds no loss.
Tensor kl_div(Input log_probabilities, Input target, KlOptions options = {});

struct CtcOptions {
  int64_t blank = 0;
  Reduction reduction = Reduction::mean;  // Which first divides by each target's length.
  bool zero_infinity = false;             // For a target that its input is too short to spell.
};
// Connectionist temporal classification. The log-probabilities are [time, batch, classes], the
// targets [batch, longest] with any padding, and the lengths [batch].
Tensor ctc_loss(Input log_probabilities, Input targets, Input input_lengths, Input target_lengths,
                CtcOptions options = {});

}  // namespace lull
