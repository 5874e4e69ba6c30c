// Reverse-mode derivatives. Ops that depend on a trainable variable or a watched tensor remember
// their inputs, outside NoGrad; no tape is opened.
#pragma once

#include <cstdint>
#include <functional>
#include <initializer_list>

#include "lull/tensor.h"

namespace lull {

// The same value, tracked like a trainable variable. It must be a float. Any history that x has
// stays beneath it; watch(stop_gradient(x)) starts afresh.
Tensor watch(Input x);
// The same value, without history.
Tensor stop_gradient(Input x);

// What a target gets when y does not depend on it.
enum class Unconnected : uint8_t { error, zeros, undefined };

struct GradientOptions {
  Tensor seed;  // Broadcasts to y; ones by default.
  Unconnected unconnected = Unconnected::error;
};
// The gradient of sum(seed * y), computed at once together with y. These keep history, so they may
// be repeated, and their results can be differentiated in turn.
Tensor gradient(Input y, Input x, const GradientOptions& options = {});
Tensors gradients(Input y, std::initializer_list<Input> xs, const GradientOptions& options = {});
Tensors gradients(Input y, const Tensors& xs, const GradientOptions& options = {});
Tensors gradients(Input y, const Variables& xs, const GradientOptions& options = {});

struct BackwardOptions {
  Tensor seed;
  bool accumulate = false;  // Adds to grad() rather than replacing it.
  bool keep_history = false;
};
// Fills grad() of every variable that the loss depends on, and releases the history on the way
// that belongs to the innermost open step.
void backward(Input loss, const BackwardOptions& options = {});

using Function = std::function<Tensor(const Tensor&)>;
using MultiFunction = std::function<Tensors(const Tensors&)>;

// The same function, but a gradient computes what lies between its inputs and its results again
// rather than keeping it, with the same random draws. The function is called once for each use.
Function checkpoint(Function function);
MultiFunction checkpoint(MultiFunction function);

}  // namespace lull
