// Parameters, an optimizer and the random generator as one set of named tensors.
#include <mutex>
#include <string>

#include "imperative/core/record.h"
#include "imperative/core/saved_state.h"
#include "imperative/nn/parameter_store.h"
#include "imperative/optim/optimizer_state.h"
#include "kernels/memory/hash_map.h"
#include "lull/gradients.h"
#include "lull/io.h"
#include "lull/nn.h"
#include "lull/optim.h"

namespace lull {

using namespace internal;

namespace {

// The optimizer's variables that the parameters lack, by their keys.
std::map<std::string, Variable> OtherVariables(const Parameters& parameters,
                                               const optim::Optimizer& optimizer) {
  HashSet<const VariableState*> covered;
  for (const Variable& variable : parameters.variables()) covered.insert(&StateOf(variable));
  const OptimizerState& state = Access::optimizer_state(optimizer);
  std::map<std::string, Variable> others;
  for (size_t i = 0; const std::string& prefix : KeyPrefixes(state)) {
    const Variable& variable = state.slots[i++].variable;
    if (!covered.contains(&StateOf(variable))) others["optimizer." + prefix + "value"] = variable;
  }
  return others;
}

}  // namespace

NamedTensors training_state(const Parameters& parameters, const optim::Optimizer& optimizer) {
  const Call call("training_state", Location());
  const std::lock_guard between_updates(Access::optimizer_state(optimizer).mutex);
  NamedTensors state = {{"version", tensor(kStateVersion, {i64, Device::cpu()})},
                        {"random", random::state()}};
  for (const auto& [key, value] : parameters.state()) state["parameters." + key] = value;
  for (const auto& [key, value] : optimizer.state()) state["optimizer." + key] = value;
  for (const auto& [key, variable] : OtherVariables(parameters, optimizer))
    state[key] = stop_gradient(variable);
  return state;
}

void restore_training_state(const NamedTensors& state, const Parameters& parameters,
                            optim::Optimizer& optimizer, optim::RestoreOptions options,
                            Location location) {
  const Call call("restore_training_state", location);
  const LeavePending leave_pending;
  NamedTensors rest = state;
  Variables others;
  Tensors values;
  // Version 1 lacks their values.
  if (VersionOf(state) > 1) {
    for (const auto& [key, variable] : OtherVariables(parameters, optimizer)) {
      values.push_back(RestoredValue(variable, key, EntryOf(state, key, variable.shape())));
      others.push_back(variable);
      rest.erase(key);
    }
  }
  eval(values);

  const Tensor random_before = random::state();
  const NamedTensors optimizer_before = optimizer.state();
  random::restore(EntryOf(state, "random", {2}));
  bool optimizer_changed = false;
  try {
    optimizer.restore(Under(rest, "optimizer."), options);
    optimizer_changed = true;
    parameters.restore(Under(rest, "parameters."));
  } catch (...) {
    random::restore(random_before);
    if (optimizer_changed) optimizer.restore(optimizer_before);
    throw;
  }
  AssignNow(others, values);
}

NamedTensors training_state(const optim::Optimizer& optimizer) {
  return training_state(Parameters(), optimizer);
}

void restore_training_state(const NamedTensors& state, optim::Optimizer& optimizer,
                            optim::RestoreOptions options, Location location) {
  restore_training_state(state, Parameters(), optimizer, options, location);
}

}  // namespace lull
