// What the copies of an Optimizer share.
#pragma once

#include <cstdint>
#include <deque>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "graph/open_flushes.h"
#include "imperative/optim/update_rule.h"
#include "lull/distributed.h"
#include "lull/tensor.h"

namespace lull::internal {

struct OptimizerState {
  struct Slot {
    Variable variable;
    Variables moments;  // In f32 for a 16-bit variable.
    int64_t steps = 0;
  };

  std::recursive_mutex mutex;  // training_state holds it around state().
  UpdateRule rule;
  std::vector<Slot> slots;
  // Set once it is data-parallel, in a job. The moments may then be shards.
  std::optional<distributed::DataParallelOptions> across_ranks;
  uint32_t fingerprint = 0;  // Of what must be the same on all ranks, and never changes.
  bool is_sharded() const { return across_ranks && across_ranks->shard_state; }
  // Those that a GPU has yet to answer for, from the oldest on.
  struct OpenUpdate {
    std::shared_ptr<graph::OpenFlush> flush;
    std::vector<Slot*> slots;
  };
  std::deque<OpenUpdate> open_updates;

  // Takes back the step counts of the updates that were dropped. Needs the mutex. Without `wait`,
  // it counts on those that are still open, unless one before them was dropped.
  void Settle(bool wait);
};

}  // namespace lull::internal
