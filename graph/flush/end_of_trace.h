// What becomes of a trace's nodes when its function returns.
#pragma once

#include <span>
#include <vector>

#include "graph/nodes/trace.h"

namespace lull::graph {

// Ends the trace, and records an op whose body computes the outputs. Its inputs are whatever the
// body uses from outside. Returns its results.
std::vector<Handle> CloseTrace(Trace& trace, Op op, std::span<Node* const> outputs);

// Sees to it that the derivatives behind the results are computed before their history can be
// released: by the next flush, or else now.
void SettleDerivatives(const Transform& transform, std::span<Node* const> results);

}  // namespace lull::graph
