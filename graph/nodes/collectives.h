// The order of collectives. Each is held from its call until it has run, so it runs once, read or
// not, and a flush that needs one runs all those before it.
#pragma once

#include <span>
#include <vector>

#include "graph/nodes/node.h"

namespace lull::graph {

// On x's device, which must not be empty.
Handle RecordCollective(Node* x, Collective what);
// Null if none is pending.
Handle LastPendingCollective();

// These need GraphMutex().

// The collectives that a walk has met, with the pending ones that must run first, each in its turn.
std::vector<Node*> CollectivesInTurn(std::span<Node* const> met);
// Lets go of those that have run.
void RetireCollectives() noexcept;

}  // namespace lull::graph
