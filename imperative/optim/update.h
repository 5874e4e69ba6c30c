// One step of an optimizer, from its gradients to the flush of its writes.
#pragma once

#include <functional>
#include <memory>
#include <span>

#include "graph/flush/flush.h"
#include "imperative/optim/optimizer_state.h"
#include "lull/nn.h"
#include "lull/optim.h"
#include "lull/runtime.h"

namespace lull::internal {

// Computes the targets and a Transaction's writes. Returns null unless that is left open.
using UpdateFlush = std::function<std::shared_ptr<graph::InFlightFlush>(
    const Tensors& targets, std::span<Node* const> writes)>;
// One that does no more.
std::shared_ptr<graph::InFlightFlush> FlushWrites(const Tensors& targets,
                                                  std::span<Node* const> writes);

// Updates each variable whose gradient is defined.
void Update(OptimizerState& state, Tensors grads, const UpdateFlush& flush);

}  // namespace lull::internal
