// Flushes that run on a thread of their own, in order.
#pragma once

#include <atomic>
#include <memory>
#include <span>

#include "graph/nodes/node.h"

namespace lull::graph {

// Claims the nodes before it returns, so it waits for any earlier flush that they depend on. The
// flag is set once it has ended. If it ran out of memory or was cancelled, they are still pending.
std::shared_ptr<const std::atomic<bool>> FlushInBackground(std::span<Node* const> targets);

}  // namespace lull::graph
