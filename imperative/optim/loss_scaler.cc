#include <algorithm>

#include "imperative/core/record.h"
#include "imperative/optim/optimizer_state.h"
#include "lull/gradients.h"

namespace lull::optim {

using namespace internal;

namespace {

// Both it and its inverse stay normal numbers in f32.
constexpr double kMaxLossScale = 0x1p120;

double CheckedScale(double scale) {
  if (!(scale >= 1 / kMaxLossScale && scale <= kMaxLossScale))
    Fail<ValueError>("the scale must lie in [2^-120, 2^120], but is ", scale);
  return scale;
}

}  // namespace

LossScaler::LossScaler(LossScalerOptions options, Location location)
    : options_(options), scale_(options.initial_scale) {
  const Call call("LossScaler", location);
  CheckedScale(scale_);
  if (!(options.growth_factor >= 1 && options.backoff_factor > 0 && options.backoff_factor <= 1 &&
        options.growth_interval >= 1)) {
    Fail<ValueError>(
        "the growth factor and interval must be at least 1, and the backoff in (0, 1]");
  }
}

Tensor LossScaler::scaled(Input loss) const {
  const Call call("LossScaler::scaled", loss);
  return Cast(loss.tensor(), kernels::LaneOf(DTypeOf(loss))) * scale_;
}

bool LossScaler::minimize(Optimizer& optimizer, Input loss) {
  const Call call("LossScaler::minimize", loss);
  backward(scaled(loss));
  return step(optimizer);
}

bool LossScaler::step(Optimizer& optimizer, Location location) {
  const Call call("LossScaler::step", location);
  const NoGrad no_grad;
  OptimizerState& state = Access::optimizer_state(optimizer);
  Tensors grads = state.UnappliedGrads();
  if (!state.across_ranks && std::ranges::none_of(grads, &Tensor::defined))
    Fail<GradientError>("none of the optimizer's variables has a new gradient");
  const Device device = state.slots[0].variable.device();
  Tensor overflows = zeros({}, {i32, device});
  for (size_t i = 0; i < grads.size(); ++i) {
    if (!grads[i].defined()) continue;
    RequireFresh(state.slots[i].variable, i, grads[i]);
    overflows += (~IsFiniteGradient(grads[i])).to(device);
    grads[i] = grads[i].to(kernels::LaneOf(DTypeOf(grads[i]))) * (1 / scale_);
  }
  if (state.across_ranks) overflows = distributed::all_reduce(overflows);
  if (overflows.item<int64_t>() > 0) {
    state.RetireGrads();
    scale_ = std::max(scale_ * options_.backoff_factor, 1 / kMaxLossScale);
    good_steps_ = 0;
    return false;
  }
  optimizer.apply(grads);
  if (++good_steps_ >= options_.growth_interval) {
    scale_ = std::min(scale_ * options_.growth_factor, kMaxLossScale);
    good_steps_ = 0;
  }
  return true;
}

NamedTensors LossScaler::state() const {
  return {{"scale", tensor(scale_, f64)}, {"good_steps", tensor(good_steps_, i64)}};
}

void LossScaler::restore(const NamedTensors& state, Location location) {
  const Call call("LossScaler::restore", location);
  const double scale = CheckedScale(state.at("scale").item());
  good_steps_ =
      std::clamp<int64_t>(state.at("good_steps").item<int64_t>(), 0, options_.growth_interval - 1);
  scale_ = scale;
}

}  // namespace lull::optim
