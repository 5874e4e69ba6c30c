// What outlives a flush: which history it releases, which values it stores, and which inputs it may
// overwrite.
#pragma once

#include <cstdint>

#include "graph/flush/capture.h"

namespace lull::graph {

// Marks the ops of this step that lie between the gradient's targets and its y.
void ChooseReleased(Id gradient, Capture& capture);
// After that, fills in the program's outputs and which inputs are overwritable.
void ChooseKept(Capture& capture);

// The bytes that it stores only because nodes outside it use them, less the largest such value,
// which eager evaluation would hold too.
int64_t StrandedBytes(const Capture& capture);

// Whether nothing but its node and the capture has that buffer.
bool IsOursAlone(const kernels::Buffer& input);

}  // namespace lull::graph
