// A flush that runs as several, in the order of its calls, where one would cost too much.
#pragma once

#include <span>
#include <vector>

#include "graph/flush/capture.h"
#include "graph/plans/plan.h"

namespace lull::graph {

// The nodes that a run of calls leaves for later ones, or for the user.
using Frontier = std::vector<WeakNode>;

// Whether only its plan can tell that the flush does not hold too much at once.
bool MayHoldTooMuch(const Capture& capture);

// The stretches to compute before the rest, if any. There are some if that plan, which may be null,
// holds its inputs, its temporaries and its outputs at once where eager evaluation holds one of the
// three. There are also some if plans keep being built for one mix of ops, as for a loop that is
// read at irregular gaps. Needs GraphMutex().
std::vector<Frontier> FindStretches(const Capture& capture, const Plan* plan);

// Errors are left for the reads.
void ComputeStretches(std::span<const Frontier> stretches);

}  // namespace lull::graph
