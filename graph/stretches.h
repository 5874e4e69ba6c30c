// A flush that runs as several, in the order of its calls, where one would cost too much.
#pragma once

#include <span>
#include <vector>

#include "graph/capture.h"

namespace lull::graph {

// The nodes that a run of calls leaves for later ones, or for the user.
using Frontier = std::vector<WeakNode>;

// Those to compute before the rest, if any. There are some if the flush would hold its inputs, its
// temporaries and its outputs at once where eager evaluation holds one of the three. And there are
// if plans keep being built for one mix of ops, as for a loop that is read at irregular gaps. Needs
// GraphMutex().
std::vector<Frontier> FindStretches(const Capture& capture);

// Errors are left for the reads.
void ComputeStretches(std::span<const Frontier> stretches);

}  // namespace lull::graph
