// Gives every rank's optimizer the state of rank 0's. imperative/optim/ does the rest.
#include <mutex>
#include <vector>

#include "imperative/optim/across_ranks.h"
#include "imperative/record.h"
#include "kernels/job.h"
#include "lull/lull.h"

namespace lull::distributed {

using namespace internal;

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
  // Before any read, which would store the whole of each new moment.
  for (size_t i = 0; i < slots.size(); ++i) {
    slots[i].steps = static_cast<int64_t>(numbers[i]);
    for (Variable& moment : slots[i].moments) {
      const Tensor whole = slots[i].steps > 0 ? broadcast(moment) : zeros_like(moment);
      moment = Variable(options.shard_state ? ShardOf(whole) : whole, /*trainable=*/false);
    }
  }
  // One at a time, so that the model is never in memory twice.
  for (OptimizerState::Slot& slot : slots) {
    slot.variable.assign(broadcast(slot.variable));
    eval(slot.variable);
  }
}

}  // namespace lull::distributed
