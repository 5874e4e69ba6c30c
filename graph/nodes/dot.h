// A picture of live nodes.
#pragma once

#include <span>
#include <string>

#include "graph/nodes/node.h"

namespace lull::graph {

// Graphviz's text for the targets and what they depend on: a box for each call of the API, and a
// cluster for each child graph.
std::string ToDot(std::span<Node* const> targets);

}  // namespace lull::graph
