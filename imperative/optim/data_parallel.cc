// Gives every rank's optimizer the state of rank 0's. imperative/optim/ does the rest.
#include <atomic>
#include <functional>
#include <mutex>
#include <sstream>
#include <string>
#include <vector>

#include "graph/flush/flush.h"
#include "graph/nodes/collectives.h"
#include "imperative/core/record.h"
#include "imperative/nn/parameter_store.h"
#include "imperative/optim/across_ranks.h"
#include "kernels/job.h"
#include "kernels/memory/hash_map.h"
#include "lull/distributed.h"
#include "lull/nn.h"
#include "lull/optim.h"
#include "lull/runtime.h"

namespace lull::distributed {

using namespace internal;

namespace {

uint32_t FingerprintOf(const OptimizerState& state) {
  static constinit std::atomic<int> count = 0;  // Tells two optimizers of one form apart.
  const UpdateRule& rule = state.rule;
  std::ostringstream text;
  text << std::hexfloat << ++count << rule.kind;
  for (const auto& [name, value] : OptionsOf(rule)) text << value;
  for (const OptimizerState::Slot& slot : state.slots)
    text << slot.variable.name() << slot.variable.shape() << slot.group.rate_scale
         << slot.group.weight_decay.value_or(-1);
  return static_cast<uint32_t>(std::hash<std::string>()(text.str()));
}

// Its variables, and the rest of the model: frozen weights are in the same Parameters.
Variables ModelOf(const OptimizerState& state) {
  Variables model;
  HashSet<const void*> seen;
  for (const OptimizerState::Slot& slot : state.slots) {
    model.push_back(slot.variable);
    seen.insert(&StateOf(slot.variable));
  }
  if (state.resumed_by_rank) return model;
  for (const OptimizerState::Slot& slot : state.slots) {
    const std::shared_ptr<ParameterStore> store = StateOf(slot.variable).store();
    if (store == nullptr || !seen.insert(store.get()).second) continue;
    for (const Variable& other : store->Under("")) {
      if (!seen.contains(&StateOf(other))) model.push_back(other);
    }
  }
  return model;
}

}  // namespace

void broadcast(const Parameters& parameters, int root, Location location) {
  const Call call("broadcast", location);
  for (const auto& [name, value] : parameters.state()) {
    Variable variable = parameters.at(name);
    variable.assign(broadcast(value, root));
  }
  graph::FlushCollectives();
}

DataParallel::DataParallel(const optim::Optimizer& optimizer, DataParallelOptions options,
                           Location location)
    : Optimizer(optimizer) {
  const Call call("DataParallel", location);
  CheckOption("bucket_bytes", static_cast<double>(options.bucket_bytes));
  const std::lock_guard lock(state_->mutex);
  if (state_->across_ranks) Fail<ValueError>("the optimizer is data-parallel already");
  if (kernels::JobTransport() == nullptr) return;
  const NoGrad no_grad;
  state_->Settle(/*wait=*/true);
  std::vector<OptimizerState::Slot>& slots = state_->slots;
  std::vector<double> numbers;
  numbers.reserve(slots.size() + 1);
  for (const OptimizerState::Slot& slot : slots) numbers.push_back(static_cast<double>(slot.steps));
  numbers.push_back(state_->rule.learning_rate);
  numbers = ReadAlone<double>(broadcast(from_data(numbers, {numbers.size()}, Device::cpu())));
  state_->rule.learning_rate = numbers.back();
  state_->across_ranks = options;
  state_->fingerprint = FingerprintOf(*state_);
  // Before any read, which would store the whole of each new moment.
  for (size_t i = 0; i < slots.size(); ++i) {
    slots[i].steps = static_cast<int64_t>(numbers[i]);
    for (Variable& moment : slots[i].moments) {
      const Tensor whole = slots[i].steps > 0 ? broadcast(moment) : zeros_like(moment);
      moment = Variable(options.shard_state ? ShardOf(whole) : whole, /*trainable=*/false);
    }
  }
  // One at a time, so that the model is never in memory twice.
  for (Variable& variable : ModelOf(*state_)) {
    variable.assign(broadcast(variable));
    eval(variable);
  }
}

}  // namespace lull::distributed
