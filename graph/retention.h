// What outlives a flush: which history it releases, which values it stores, and which inputs it may
// overwrite.
#pragma once

#include "graph/capture.h"

namespace lull::graph {

// Marks the ops of this step that lie between the gradient's targets and its y.
void ChooseReleased(Id gradient, Capture& capture);
// After that, fills in the program's outputs and which inputs are overwritable.
void ChooseKept(Capture& capture);

}  // namespace lull::graph
