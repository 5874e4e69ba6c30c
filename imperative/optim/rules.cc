// Host numbers are arguments of a plan, so neither the rate nor the step count changes one.
#include <cmath>

#include "imperative/core/record.h"
#include "imperative/optim/update_rule.h"
#include "lull/optim.h"

namespace lull::optim {

using namespace internal;

namespace {

// Where gradients stay zero, a running mean would decay into the denormals and stick there, and
// each op on it would then cost a hundred cycles. It has long stopped moving the weight by then.
Tensor Decayed(const Tensor& mean, double factor) {
  return factor * where(abs(mean) < (DTypeOf(mean) == f32 ? 1e-30 : 1e-290), 0, mean);
}

UpdateRule SgdRule(const SgdOptions& options, Location location) {
  const Call call("Sgd", location);
  CheckOption("momentum", options.momentum);
  const double momentum = options.momentum;
  if (options.nesterov && momentum == 0) Fail<ValueError>("nesterov needs a momentum");
  const auto change = [momentum, nesterov = options.nesterov](
                          const Tensor& grad, std::span<Tensor> moments, double rate, int64_t) {
    if (moments.empty()) return rate * grad;
    moments[0] = Decayed(moments[0], momentum) + grad;
    return rate * (nesterov ? grad + momentum * moments[0] : moments[0]);
  };
  UpdateRule rule{options.learning_rate, options.weight_decay, options.max_norm, {}, change};
  rule.kind = options.nesterov ? "NesterovSgd" : "Sgd";
  rule.options = {{"momentum", momentum}};
  if (momentum != 0) rule.moments = {"momentum_buffer"};
  return rule;
}

UpdateRule AdamRule(const AdamOptions& options, Location location) {
  const Call call("Adam", location);
  CheckOption("beta1", options.beta1, 1);
  CheckOption("beta2", options.beta2, 1);
  CheckOption("epsilon", options.epsilon);
  const auto change = [options](const Tensor& grad, std::span<Tensor> moments, double rate,
                                int64_t step) {
    Tensor& mean = moments[0];
    Tensor& variance = moments[1];
    mean = Decayed(mean, options.beta1) + (1 - options.beta1) * grad;
    variance = Decayed(variance, options.beta2) + (1 - options.beta2) * grad * grad;
    // Both bias corrections move to the host, which spares each element a multiplication.
    const double root = std::sqrt(1 - std::pow(options.beta2, step));
    const double size = rate * root / (1 - std::pow(options.beta1, step));
    // A variance that has overflowed shows as NaN. It would otherwise freeze the weight for good.
    return (size * mean + 0 * variance) / (sqrt(variance) + options.epsilon * root);
  };
  return {options.learning_rate,
          options.weight_decay,
          options.max_norm,
          {"exp_avg", "exp_avg_sq"},
          change,
          /*decoupled=*/false,
          "Adam",
          {{"beta1", options.beta1}, {"beta2", options.beta2}, {"epsilon", options.epsilon}}};
}

UpdateRule AdamWRule(const AdamWOptions& options, Location location) {
  const Call call("AdamW", location);
  const auto [rate, beta1, beta2, epsilon, decay, max_norm] = options;
  UpdateRule rule = AdamRule({rate, beta1, beta2, epsilon, decay, max_norm}, location);
  rule.decoupled = true;
  rule.kind = "AdamW";
  return rule;
}

UpdateRule RmsPropRule(const RmsPropOptions& options, Location location) {
  const Call call("RmsProp", location);
  CheckOption("alpha", options.alpha, 1);
  CheckOption("epsilon", options.epsilon);
  CheckOption("momentum", options.momentum);
  const auto change = [options](const Tensor& grad, std::span<Tensor> moments, double rate,
                                int64_t) {
    const double alpha = options.alpha;
    Tensor variance = moments[0] = Decayed(moments[0], alpha) + (1 - alpha) * grad * grad;
    if (options.centered) {
      moments[1] = Decayed(moments[1], alpha) + (1 - alpha) * grad;
      variance = maximum(variance - square(moments[1]), 0);  // Rounding may leave it below.
    }
    // As for Adam, a variance that has overflowed shows as NaN.
    const Tensor step = (grad + 0 * variance) / (sqrt(variance) + options.epsilon);
    if (options.momentum == 0) return rate * step;
    moments.back() = Decayed(moments.back(), options.momentum) + step;
    return rate * moments.back();
  };
  UpdateRule rule{
      options.learning_rate, options.weight_decay, options.max_norm, {"square_avg"}, change};
  rule.kind = options.centered ? "CenteredRmsProp" : "RmsProp";
  rule.options = {
      {"alpha", options.alpha}, {"epsilon", options.epsilon}, {"momentum", options.momentum}};
  if (options.centered) rule.moments.emplace_back("grad_avg");
  if (options.momentum != 0) rule.moments.emplace_back("momentum_buffer");
  return rule;
}

}  // namespace

Sgd::Sgd(Variables variables, SgdOptions options, Location location)
    : Optimizer(std::move(variables), SgdRule(options, location), location) {}

Adam::Adam(Variables variables, AdamOptions options, Location location)
    : Optimizer(std::move(variables), AdamRule(options, location), location) {}

AdamW::AdamW(Variables variables, AdamWOptions options, Location location)
    : Optimizer(std::move(variables), AdamWRule(options, location), location) {}

RmsProp::RmsProp(Variables variables, RmsPropOptions options, Location location)
    : Optimizer(std::move(variables), RmsPropRule(options, location), location) {}

}  // namespace lull::optim
