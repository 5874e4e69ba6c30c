// What only some flushes need to know of a capture. All of it needs GraphMutex().
#pragma once

#include "graph/flush/capture.h"

namespace lull::graph {

// Sets Captured::abstract, and leaves out such nodes if they were only taken along. Throws
// ScopeError for one that is required.
void FindAbstract(Capture& capture);

// A pending derivative whose history has been dropped fails, rather than come out partial.
void FailDerivativesThatLostHistory(Capture& capture);

// Gives a debug level to each float that an op of the API returned or took, and to each derivative:
// that of its call, or this one if it is higher.
void MarkResultsOfOps(Capture& capture, DebugLevel debug);

void LetGradientsCheckpoint(Capture& capture);

// Fills Capture::sites.
void NoteSites(Capture& capture);

}  // namespace lull::graph
