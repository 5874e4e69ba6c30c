#include <algorithm>
#include <mutex>
#include <utility>
#include <vector>

#include "graph/flush/flush.h"
#include "imperative/core/record.h"
#include "imperative/ops/lookup.h"
#include "imperative/ops/sparse.h"
#include "imperative/optim/optimizer_state.h"
#include "imperative/optim/update.h"
#include "imperative/transforms/derivative_request.h"
#include "kernels/memory/hash_map.h"
#include "lull/nn.h"
#include "lull/optim.h"

namespace lull {
namespace internal {

namespace {

std::string NameOf(const Variable& variable, size_t position) {
  return variable.name().empty() ? graph::Text("variable ", position) : variable.name();
}

}  // namespace

void RequireFresh(const Variable& variable, size_t position, const Tensor& grad) {
  if (!StateOf(variable).IsStaleGradient(NodeOf(grad))) return;
  Fail<GradientError>(NameOf(variable, position),
                      " was written after the loss read it; compute the loss again. A Tensor made "
                      "from a Variable keeps the value that it had then");
}

void CheckOption(const char* name, double value, double limit) {
  if (!(value >= 0 && value < limit)) {
    Fail<ValueError>(name, " must lie in [0, ", limit, "), but is ", value);
  }
}

Tensor OptimizerState::Slot::UnappliedGrad() const {
  const VariableState& state = StateOf(variable);
  return state.grad_status().number != applied_grad ? Wrap(state.grad()) : Tensor();
}

Tensors OptimizerState::UnappliedGrads() const {
  Tensors grads;
  grads.reserve(slots.size());
  for (const Slot& slot : slots)
    grads.push_back(slot.variable.trainable() ? slot.UnappliedGrad() : Tensor());
  return grads;
}

Tensor IsFiniteGradient(const Tensor& grad) {
  return all_of(isfinite(grad.storage() == Storage::dense ? grad : parts(grad)[0]));
}

void OptimizerState::RetireGrads() {
  for (Slot& slot : slots) slot.applied_grad = StateOf(slot.variable).MarkGradApplied();
}

void OptimizerState::Settle(bool wait) {
  if (open_updates.empty()) return;
  if (wait) graph::CloseInFlightFlushes();
  graph::CloseAnsweredFlushes();
  for (; !open_updates.empty(); open_updates.pop_front()) {
    const std::optional<bool> dropped = graph::WasDropped(*open_updates.front().flush);
    if (!dropped) return;
    if (!*dropped) continue;
    graph::CloseInFlightFlushes();
    for (Slot* slot : open_updates.front().slots) --slot->steps;
  }
}

}  // namespace internal

namespace optim {

using namespace internal;

using Slot = OptimizerState::Slot;

Optimizer::Optimizer(Variables variables, UpdateRule rule, Location location)
    : state_(std::make_shared<OptimizerState>()) {
  const Call call("Optimizer", location);
  CheckOption("learning_rate", rule.learning_rate);
  CheckOption("weight_decay", rule.weight_decay);
  CheckOption("max_norm", rule.max_norm);
  if (variables.empty()) Fail<ValueError>("it needs at least one variable");
  state_->rule = std::move(rule);
  add_group(std::move(variables), {}, location);
}

void Optimizer::add_group(Variables variables, GroupOptions options, Location location) {
  const Call call("Optimizer::add_group", location);
  CheckOption("rate_scale", options.rate_scale);
  CheckOption("weight_decay", options.weight_decay.value_or(0));
  const std::lock_guard lock(state_->mutex);
  if (state_->across_ranks) Fail<ValueError>("add the groups before making it data-parallel");
  state_->Settle(/*wait=*/true);
  std::vector<Slot> slots = state_->slots;
  HashSet<const VariableState*> seen;
  for (const Slot& slot : slots) seen.insert(&StateOf(slot.variable));
  for (Variable& variable : variables) {
    const auto& [shape, dtype] = StateOf(variable).type();
    const std::string name = NameOf(variable, seen.size());
    if (!IsFloat(dtype)) Fail<ShapeError>(name, " must be a float, but is ", dtype);
    if (!seen.insert(&StateOf(variable)).second) Fail<ValueError>(name, " is listed twice");
    Slot& slot = slots.emplace_back(Slot{.variable = std::move(variable), .group = options});
    if (const auto grad = StateOf(slot.variable).grad_status(); grad.applied)
      slot.applied_grad = grad.number;
    for (size_t i = 0; i < state_->rule.moments.size(); ++i) {
      slot.moments.emplace_back(zeros(shape, {kernels::LaneOf(dtype), slot.variable.device()}),
                                /*trainable=*/false);
    }
  }
  state_->slots = std::move(slots);
}

Optimizer::~Optimizer() = default;

void Optimizer::minimize(Input loss, MinimizeOptions options) {
  const Call call("minimize", loss);
  const NoGrad no_grad;
  DerivativeRequest request({&loss.tensor(), 1}, {}, graph::Seek::kVariables);
  std::vector<std::span<Node* const>> groups;
  for (const Slot& slot : state_->slots) {
    const VariableState& variable = StateOf(slot.variable);
    const auto versions =
        variable.trainable() ? request.VersionsOf(variable) : std::span<Node* const>();
    if (variable.grad_status().accumulated && variable.trainable() &&
        slot.UnappliedGrad().defined()) {
      Fail<GradientError>(
          NameOf(slot.variable, groups.size()),
          " has an accumulated gradient, which minimize would leave out. Call backward with "
          "accumulate for this loss too, and then step(); or discard it with zero_grad()");
    }
    if (variable.WrittenHereSince(versions)) {
      Fail<GradientError>(NameOf(slot.variable, groups.size()),
                          " was written after the loss read it; compute the loss again");
    }
    groups.push_back(versions);
  }
  if (std::ranges::all_of(groups, &std::span<Node* const>::empty)) {
    FailUnreached("the loss depends on none of the optimizer's variables");
  }
  Update(*state_, request.Gradients(groups),
         [&](const Tensors& targets, std::span<Node* const> writes) {
           return request.Run(targets, !options.keep_history, writes);
         });
}

void Optimizer::step(Location location) {
  const Call call("Optimizer::step", location);
  const Tensors grads = state_->UnappliedGrads();
  try {
    apply(grads);
  } catch (const ValueError&) {
    // No later gradient could mend such a sum, so the next one starts afresh.
    const auto is_spoiled = [](const Tensor& grad) {
      return grad.defined() && !IsFiniteGradient(grad).item<bool>();
    };
    if (state_->rule.max_norm > 0 && std::ranges::any_of(grads, is_spoiled)) state_->RetireGrads();
    throw;
  }
}

void Optimizer::zero_grad() {
  for (Slot& slot : state_->slots) slot.variable.clear_grad();
}

void Optimizer::apply(const Tensors& grads, Location location) {
  const Call call("Optimizer::apply", location);
  const NoGrad no_grad;
  const std::vector<Slot>& slots = state_->slots;
  if (grads.size() != slots.size()) {
    Fail<ValueError>("there are ", slots.size(), " variables, but ", grads.size(), " gradients");
  }
  for (size_t i = 0; i < grads.size(); ++i) {
    const Variable& variable = slots[i].variable;
    if (grads[i].defined()) RequireFresh(variable, i, grads[i]);
    if (grads[i].defined() && quantization_of(variable))
      Fail<GradientError>(NameOf(variable, i), " is quantized, and so cannot be trained");
    if (grads[i].defined() && ShapeOf(grads[i]) != variable.shape()) {
      Fail<ShapeError>(NameOf(variable, i), " has shape ", variable.shape(),
                       ", but its gradient has shape ", ShapeOf(grads[i]));
    }
  }
  Update(*state_, grads, FlushWrites);
}

double Optimizer::learning_rate() const {
  const std::lock_guard lock(state_->mutex);
  return state_->rule.learning_rate;
}

void Optimizer::set_learning_rate(double rate, Location location) {
  const Call call("set_learning_rate", location);
  CheckOption("the rate", rate);
  const std::lock_guard lock(state_->mutex);
  state_->rule.learning_rate = rate;
}

}  // namespace optim
}  // namespace lull
