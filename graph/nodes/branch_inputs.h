#pragma once

#include <span>

#include "graph/nodes/node.h"

namespace lull::graph {

// Makes all that the outputs need of a branch depend on its index, a placeholder, by putting a
// kGate on each way into it. Otherwise it would count as outside the branch, and run in any case.
// The branch's nodes are those of that trace and later ones.
void PinToBranch(std::span<Node* const> outputs, Node* index, uint64_t trace);
// Pins the ops of a loop's body that can fail, since they must not if there is no iteration.
void PinChecksToLoop(std::span<Node* const> outputs, Node* index);

}  // namespace lull::graph
