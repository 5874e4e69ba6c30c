// What the copies of an Optimizer share.
#pragma once

#include <cstdint>
#include <mutex>
#include <vector>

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
};

}  // namespace lull::internal
