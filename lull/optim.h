// Optimizers, with PyTorch's update rules and defaults.
#pragma once

#include <memory>

#include "lull/schedules.h"  // IWYU pragma: export
#include "lull/tensor.h"

namespace lull {
namespace internal {
struct OptimizerState;
struct UpdateRule;
}  // namespace internal

namespace optim {

struct MinimizeOptions {
  bool keep_history = false;
};

// A shared handle: copies update the same state. Each update is all or nothing.
class Optimizer {
 public:
  virtual ~Optimizer();

  // Computes the loss, its gradients and the update. Skips variables that the loss does not reach,
  // throws if it reaches none, and releases history as backward does.
  void minimize(Input loss, MinimizeOptions options = {});
  // Updates each trainable variable that has a grad(), even one left by an earlier backward.
  void step(Location = Location::current());
  // Clears those. It is needed after each step if gradients accumulate, or if a loss may not reach
  // every variable.
  void zero_grad();
  // One gradient for each variable, in order; an undefined one skips its variable.
  void apply(const Tensors& grads, Location = Location::current());

  double learning_rate() const;
  // Changing it builds no new plan.
  void set_learning_rate(double rate, Location = Location::current());

  // "version", "learning_rate", and for each variable "NAME.step" and its moments: Adam's
  // "NAME.exp_avg" and "NAME.exp_avg_sq", or Sgd's "NAME.momentum_buffer". NAME is the variable's
  // name, or its position unless all have distinct names. The other options are not part of it.
  NamedTensors state() const;
  // Takes all of it or nothing. The names and shapes must be those that state() gives.
  void restore(const NamedTensors& state, Location = Location::current());

 protected:
  Optimizer(Variables variables, internal::UpdateRule rule, Location location);
  Optimizer(const Optimizer&) = default;
  Optimizer& operator=(const Optimizer&) = default;

  friend internal::Access;
  std::shared_ptr<internal::OptimizerState> state_;
};

// In all options, max_norm clips the gradients' joint L2 norm, and 0 turns that off.
struct SgdOptions {
  double learning_rate = 1e-3, momentum = 0, weight_decay = 0, max_norm = 0;
};
struct Sgd : Optimizer {
  explicit Sgd(Variables variables, SgdOptions options = {}, Location = Location::current());
};

struct AdamOptions {
  double learning_rate = 1e-3, beta1 = 0.9, beta2 = 0.999, epsilon = 1e-8;
  double weight_decay = 0, max_norm = 0;
};
struct Adam : Optimizer {
  explicit Adam(Variables variables, AdamOptions options = {}, Location = Location::current());
};

// Adam, with a decay that shrinks the weights directly rather than through the gradient.
struct AdamWOptions {
  double learning_rate = 1e-3, beta1 = 0.9, beta2 = 0.999, epsilon = 1e-8;
  double weight_decay = 1e-2, max_norm = 0;
};
struct AdamW : Optimizer {
  explicit AdamW(Variables variables, AdamWOptions options = {}, Location = Location::current());
};

}  // namespace optim
}  // namespace lull
