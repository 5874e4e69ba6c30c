// Where recording itself computes: under `eager`, and when what is pending takes more memory than
// its values would.
#pragma once

#include <cstdint>

#include "graph/nodes/child_graphs.h"
#include "graph/nodes/node.h"

namespace lull::graph {

// For a read that would store that many bytes for other pending nodes. It computes those too, if
// their values take less.
void FlushBacklogIfSmaller(int64_t stranded_bytes);

// For an op that needs them to bound its own cost. It computes the nodes and nothing else, unless
// recording must not compute here. Errors are left for the reads.
void ComputeEarly(std::span<Node* const> nodes);

}  // namespace lull::graph
