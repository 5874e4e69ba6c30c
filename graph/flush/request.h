// What a flush is asked for.
#pragma once

#include <cstdint>
#include <span>

#include "graph/nodes/node.h"

namespace lull::graph {

struct FlushRequest {
  // The caller holds these. Each ends up evaluated, with a value or a failure.
  std::span<Node* const> targets;
  // Whether to compute this thread's pending writes, its pending derivatives and what its closed
  // steps left, as well.
  bool take_along = true;
  // Whether a cancel that stops its kernels stays requested, for the read that would otherwise
  // start them again.
  bool pass_cancel_on = false;

  // A kGradient node that the targets depend on; the caller has one Edge to it. Such a flush throws
  // if a target fails, and then releases nothing.
  Node* gradient = nullptr;
  uint64_t releases = 0;  // ReleaseCount() at the Survey from which the gradient was recorded.
  // Whether to release the history that it passes through in the current step.
  bool release_history = false;

  // The writes of a Transaction, which are computed all together, or not at all.
  std::span<Node* const> transaction;
};

}  // namespace lull::graph
