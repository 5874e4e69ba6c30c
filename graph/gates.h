#pragma once

#include <span>

#include "graph/node.h"

namespace lull::graph {

// Makes all that the outputs need of a branch depend on its index, a placeholder, by putting a
// kGate on each way into it. Otherwise it would count as outside the branch, and run in any case.
void CloseGates(std::span<Node* const> outputs, Node* index);

}  // namespace lull::graph
