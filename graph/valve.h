// Where recording itself computes: under `eager`, and when too much is pending.
#pragma once

#include <cstdint>

#include "graph/child_graphs.h"

namespace lull::graph {

// The slow path of recording `node`. It also keeps the thread's log short.
void Attend(ThreadGraphs& thread, Node* node);

// Counts a new stored value, which pending nodes may come to pin.
void NoteStoredBytes(ThreadGraphs& thread, int64_t bytes);

}  // namespace lull::graph
