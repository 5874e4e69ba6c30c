// What the copies of an Optimizer share.
#pragma once

#include <cstdint>
#include <deque>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "graph/flush/in_flight_flushes.h"
#include "imperative/optim/update_rule.h"
#include "lull/distributed.h"
#include "lull/nn.h"
#include "lull/optim.h"
#include "lull/runtime.h"
#include "lull/tensor.h"

namespace lull::internal {

struct OptimizerState {
  struct Slot {
    Variable variable;
    Variables moments;  // In f32 for a 16-bit variable.
    int64_t steps = 0;
    uint64_t applied_grad = 0;  // The number of the last gradient that an update has seen.
    optim::GroupOptions group;

    // The variable's grad(), unless an update has come after it.
    Tensor UnappliedGrad() const;
  };

  std::recursive_mutex mutex;  // training_state holds it around state().
  UpdateRule rule;
  std::vector<Slot> slots;
  // Set once it is data-parallel, in a job. The moments may then be shards.
  std::optional<distributed::DataParallelOptions> across_ranks;
  uint32_t fingerprint = 0;      // Of what must be the same on all ranks, and never changes.
  bool resumed_by_rank = false;  // By load_checkpoint, so the other variables are each rank's own.
  bool is_sharded() const { return across_ranks && across_ranks->shard_state; }
  // Those that a GPU has yet to answer for, from the oldest on.
  struct OpenUpdate {
    std::shared_ptr<graph::InFlightFlush> flush;
    std::vector<Slot*> slots;
  };
  std::deque<OpenUpdate> open_updates;

  // For each slot. That of a frozen variable is undefined.
  Tensors UnappliedGrads() const;
  // No later step applies the gradients that the variables have now.
  void RetireGrads();
  // Takes back the step counts of the updates that were dropped. Needs the mutex. Without `wait`,
  // it counts on those that are still open, unless one before them was dropped.
  void Settle(bool wait);
};

// Throws GradientError if it is for a value that this thread had overwritten.
void RequireFresh(const Variable& variable, size_t position, const Tensor& grad);
// A boolean scalar.
Tensor IsFiniteGradient(const Tensor& grad);

// What each variable's keys start with, in a saved state.
std::vector<std::string> KeyPrefixes(const OptimizerState& state);

// What those of its unapplied gradient end with, by whether that has been accumulated.
inline constexpr std::array<std::string_view, 2> kGradKeys = {"grad", "accumulated_grad"};

}  // namespace lull::internal
