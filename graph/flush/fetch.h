// Bringing in the inputs of a flush that are still in files.
#pragma once

#include <condition_variable>
#include <mutex>

#include "graph/flush/capture.h"

namespace lull::graph {

// Gives each unfetched input its value, or its FileError as a failure. It claims them and lets go
// of GraphMutex() meanwhile, so it clears the capture, which must be made again. After MemoryError
// or Cancelled, the rest are still pending.
void FetchInputs(Capture& capture, std::unique_lock<std::mutex>& lock,
                 std::condition_variable& claims_lifted);

}  // namespace lull::graph
