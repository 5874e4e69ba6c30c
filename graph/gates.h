#pragma once

#include <span>

#include "graph/node.h"

namespace lull::graph {

// Makes all that the outputs need of a branch depend on its index, a placeholder, by putting a
// kGate on each way into it. Otherwise it would count as outside the branch, and run in any case.
// The branch's nodes are those of that trace and later ones.
void CloseGates(std::span<Node* const> outputs, Node* index, uint64_t trace);
// The same for the ops in a loop's body that can fail, which must not if there is no iteration.
void CloseGatesOfChecks(std::span<Node* const> outputs, Node* index);

}  // namespace lull::graph
