// Streams, events and graphs, as the rest of the simulated driver uses them.
#pragma once

#include <cuda.h>

#include <cstdint>
#include <functional>

#include "tests/cuda/simulator/state.h"

namespace lull::simulator {

// Puts the work off, or records it if the stream is capturing. `what` must outlive it.
CUresult Enqueue(const Call& call, CUstream stream, int64_t Counters::*counter, const char* what,
                 std::function<void()> run);
// Waits for all the work of the current device.
CUresult Drain(const Call& call);

}  // namespace lull::simulator
