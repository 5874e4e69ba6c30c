// An optimizer's state as named tensors.
#include <mutex>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "imperative/optim/across_ranks.h"
#include "imperative/optim/optimizer_state.h"
#include "imperative/record.h"
#include "imperative/saved_state.h"

namespace lull::optim {

using namespace internal;

namespace {

using Slot = OptimizerState::Slot;

// What each variable's keys start with.
std::vector<std::string> Prefixes(const std::vector<Slot>& slots) {
  std::set<std::string> names;
  for (const Slot& slot : slots) names.insert(slot.variable.name());
  const bool named = names.size() == slots.size() && !names.contains("");
  std::vector<std::string> prefixes;
  prefixes.reserve(slots.size());
  for (const Slot& slot : slots) {
    prefixes.push_back((named ? slot.variable.name() : std::to_string(prefixes.size())) + ".");
  }
  return prefixes;
}

}  // namespace

NamedTensors Optimizer::state() const {
  const Call call("Optimizer::state", Location());
  const std::lock_guard lock(state_->mutex);
  state_->Settle(/*wait=*/true);
  const graph::Override on_host(graph::modes.device, graph::kHost);
  NamedTensors state = {{"version", tensor(kStateVersion, i64)},
                        {"learning_rate", tensor(state_->rule.learning_rate, f64)}};
  const std::vector<std::string> prefixes = Prefixes(state_->slots);
  for (size_t i = 0; i < prefixes.size(); ++i) {
    const Slot& slot = state_->slots[i];
    state[prefixes[i] + "step"] = tensor(slot.steps, i64);
    for (size_t j = 0; j < slot.moments.size(); ++j) {
      state[prefixes[i] + state_->rule.moments[j]] = slot.moments[j];
    }
  }
  for (size_t j = 0; state_->is_sharded() && j < state_->rule.moments.size(); ++j) {
    Tensors shards;
    for (const Slot& slot : state_->slots) shards.push_back(slot.moments[j]);
    const Tensors wholes = WholesOf(*state_, shards);
    for (size_t i = 0; i < prefixes.size(); ++i)
      state[prefixes[i] + state_->rule.moments[j]] = wholes[i];
  }
  return state;
}

void Optimizer::restore(const NamedTensors& state, Location location) {
  const Call call("Optimizer::restore", location);
  const LeavePending leave_pending;
  CheckVersion(state);
  const NamedTensors own = this->state();
  for (const auto& [key, value] : own) {
    const DType given = DTypeOf(EntryOf(state, key, ShapeOf(value)));
    // A variance that has been rounded to zero would make the next step enormous.
    if (given == f16 || given == bf16 || IsFloat(given) != IsFloat(DTypeOf(value))) {
      Fail<ShapeError>(
          "the entry '", key, "' must be ", DTypeOf(value), ", but is ", given,
          IsFloat(DTypeOf(value)) ? "; save an optimizer's state without float_type" : "");
    }
  }
  for (const auto& [key, value] : state) {
    if (!own.contains(key)) Fail<ValueError>("this optimizer has no use for the entry '", key, "'");
  }
  const double rate = state.at("learning_rate").item();
  CheckOption("learning_rate", rate);

  const std::lock_guard lock(state_->mutex);
  const std::vector<std::string> prefixes = Prefixes(state_->slots);
  std::vector<int64_t> steps;
  std::vector<Variables> moments(prefixes.size());
  Tensors values;
  for (size_t i = 0; i < prefixes.size(); ++i) {
    const std::string key = prefixes[i] + "step";
    CheckOption(key.c_str(), steps.emplace_back(state.at(key).item<int64_t>()), 0x1p62);
    const DType lane = kernels::LaneOf(state_->slots[i].variable.dtype());
    for (const std::string& name : state_->rule.moments) {
      values.push_back(stop_gradient(state.at(prefixes[i] + name))
                           .to({lane, state_->slots[i].variable.device()}));
      if (state_->is_sharded()) values.back() = ShardOf(values.back());
      moments[i].emplace_back(values.back(), /*trainable=*/false);
    }
  }
  eval(values);  // One that fails must do so before any is taken.
  state_->rule.learning_rate = rate;
  for (size_t i = 0; i < prefixes.size(); ++i) {
    state_->slots[i].steps = steps[i];
    state_->slots[i].moments = std::move(moments[i]);
  }
}

}  // namespace lull::optim
