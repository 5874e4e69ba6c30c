// Parameters, an optimizer and the random generator as one set of named tensors.
#include <mutex>
#include <string>

#include "imperative/optim/optimizer_state.h"
#include "imperative/record.h"
#include "imperative/saved_state.h"

namespace lull {

using namespace internal;

namespace {

NamedTensors Under(const NamedTensors& state, const std::string& prefix) {
  NamedTensors part;
  for (const auto& [key, value] : state) {
    if (key.starts_with(prefix)) part[key.substr(prefix.size())] = value;
  }
  return part;
}

}  // namespace

NamedTensors training_state(const Parameters& parameters, const optim::Optimizer& optimizer) {
  const Call call("training_state", Location());
  const std::lock_guard between_updates(Access::state(optimizer).mutex);
  NamedTensors state = {{"version", tensor(kStateVersion, {i64, Device::cpu()})},
                        {"random", random::state()}};
  for (const auto& [key, value] : parameters.state()) state["parameters." + key] = value;
  for (const auto& [key, value] : optimizer.state()) state["optimizer." + key] = value;
  return state;
}

void restore_training_state(const NamedTensors& state, const Parameters& parameters,
                            optim::Optimizer& optimizer, Location location) {
  const Call call("restore_training_state", location);
  const LeavePending leave_pending;
  CheckVersion(state);
  const Tensor random_before = random::state();
  const NamedTensors optimizer_before = optimizer.state();
  random::restore(EntryOf(state, "random", {2}));
  bool optimizer_changed = false;
  try {
    optimizer.restore(Under(state, "optimizer."));
    optimizer_changed = true;
    parameters.restore(Under(state, "parameters."));
  } catch (...) {
    random::restore(random_before);
    if (optimizer_changed) optimizer.restore(optimizer_before);
    throw;
  }
}

}  // namespace lull
