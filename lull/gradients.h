// Derivatives of tensors. Ops that depend on a trainable variable or a watched tensor remember
// their inputs, outside NoGrad; no tape is opened.
#pragma once

#include <cstdint>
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
  // So many leading axes of the seed hold separate seeds. Each gradient starts with them too.
  int extra_axes = 0;
  Unconnected unconnected = Unconnected::error;
  // Clamps the gradient of each op's result to [-clip, clip] on the way back. 0: off. That of a
  // variable or a watched input is not clamped.
  double clip = 0;
};
// The gradient of sum(seed * y), computed at once together with y, unless it is inside a transform.
// These keep history, so they may be repeated, and their results can be differentiated in turn.
Tensor gradient(Input y, Input x, const GradientOptions& options = {});
Tensors gradients(Input y, std::initializer_list<Input> xs, const GradientOptions& options = {});
Tensors gradients(Input y, const Tensors& xs, const GradientOptions& options = {});
Tensors gradients(Input y, const Variables& xs, const GradientOptions& options = {});

struct BackwardOptions {
  Tensor seed;
  bool accumulate = false;  // Adds to grad(), unless an optimizer has applied that.
  bool keep_history = false;
  double clip = 0;  // As in GradientOptions.
};
// Fills grad() of every variable that the loss depends on, and releases the history on the way
// that belongs to the innermost open step.
void backward(Input loss, const BackwardOptions& options = {});

// Forward mode. The same value, tracked, and with the direction in which it moves. That broadcasts
// to x, after `extra_axes` leading axes that hold separate directions.
Tensor with_tangent(Input x, const Tensor& direction, int extra_axes = 0);
// How fast y moves, if each result of with_tangent that it depends on moves in its direction.
Tensor tangent(Input y);
// The same if those variables move, each in its direction. An undefined one stands still.
Tensor tangent(Input y, const Variables& xs, const Tensors& directions, int extra_axes = 0);

}  // namespace lull
