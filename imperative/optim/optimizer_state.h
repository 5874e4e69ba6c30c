// What the copies of an Optimizer share.
#pragma once

#include <cstdint>
#include <memory>
#include <mutex>
#include <vector>

#include "graph/flush.h"
#include "imperative/optim/update_rule.h"
#include "lull/tensor.h"

namespace lull::internal {

struct OptimizerState {
  struct Slot {
    Variable variable;
    Variables moments;  // In f32 for a 16-bit variable.
    int64_t steps = 0;
  };

  std::mutex mutex;
  UpdateRule rule;
  std::vector<Slot> slots;
  // The last update, if a GPU has yet to say whether it succeeded, and the slots that it counts
  // for.
  std::shared_ptr<graph::OpenFlush> open_update;
  std::vector<Slot*> updated;

  // Needs the mutex. The step counts are right after it.
  void Settle() {
    if (open_update != nullptr && graph::WasDropped(*open_update)) {
      for (Slot* slot : updated) --slot->steps;
    }
    open_update = nullptr;
    updated.clear();
  }
};

}  // namespace lull::internal
