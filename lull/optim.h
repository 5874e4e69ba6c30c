// Optimizers, with PyTorch's update rules and defaults.
#pragma once

#include <memory>
#include <optional>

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

struct RestoreOptions {
  // Takes the state of an optimizer of another kind or with other options, and keeps this one's.
  bool allow_other_options = false;
};

struct GroupOptions {
  double rate_scale = 1;  // Times the optimizer's rate, so that one schedule serves all groups.
  std::optional<double> weight_decay;  // By default the optimizer's.
};

// A shared handle: copies update the same state. Each update is all or nothing.
class Optimizer {
 public:
  virtual ~Optimizer();

  // More variables, with options of their own. They are clipped and updated together with the rest.
  void add_group(Variables variables, GroupOptions options = {}, Location = Location::current());

  // Computes the loss, its gradients and the update. Skips variables that the loss does not reach,
  // throws if it reaches none, and releases history as backward does. It throws too if backward has
  // accumulated a gradient that no step has applied.
  void minimize(Input loss, MinimizeOptions options = {});

  // Updates each trainable variable whose grad() it has yet to apply. Throws if that is for a value
  // that this thread had already overwritten.
  void step(Location = Location::current());
  // Discards the gradients.
  void zero_grad();

  // One gradient for each variable, in order; an undefined one skips its variable.
  void apply(const Tensors& grads, Location = Location::current());

  double learning_rate() const;
  // Changing it builds no new plan.
  void set_learning_rate(double rate, Location = Location::current());

  // Its kind, options and rate, and each variable's count of steps, moments and any gradient that
  // is yet to be applied. docs/files.md has the keys.
  NamedTensors state() const;
  // Takes all of it or nothing. The names, shapes, kind and options must be those of state().
  void restore(const NamedTensors& state, RestoreOptions options = {},
               Location = Location::current());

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
  bool nesterov = false;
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

struct RmsPropOptions {
  double learning_rate = 1e-2, alpha = 0.99, epsilon = 1e-8, momentum = 0;
  double weight_decay = 0, max_norm = 0;
  bool centered = false;
};
struct RmsProp : Optimizer {
  explicit RmsProp(Variables variables, RmsPropOptions options = {},
                   Location = Location::current());
};

struct LossScalerOptions {
  double initial_scale = 65536, growth_factor = 2, backoff_factor = 0.5;
  int64_t growth_interval = 2000;  // Steps without an overflow, after which the scale grows.
};
// Keeps gradients in f16 from vanishing, as PyTorch's GradScaler does. Where one is not finite, it
// skips the update and lowers the scale. Each step reads one flag.
class LossScaler {
 public:
  explicit LossScaler(LossScalerOptions options = {}, Location = Location::current());

  // backward(scaled(loss)), and then step. Both return whether the update was made.
  bool minimize(Optimizer& optimizer, Input loss);
  Tensor scaled(Input loss) const;
  // Divides the gradients by the scale, before the optimizer clips and applies them.
  bool step(Optimizer& optimizer, Location = Location::current());

  double scale() const { return scale_; }
  // "scale" and "good_steps".
  NamedTensors state() const;
  void restore(const NamedTensors& state, Location = Location::current());

 private:
  LossScalerOptions options_;
  double scale_;
  int64_t good_steps_ = 0;
};

}  // namespace optim
}  // namespace lull
