// lull's own TBB arena. Everything here may be called from any thread, and from inside a caller's
// TBB task: while it waits it runs none of the caller's tasks, and ignores their cancellation.
#pragma once

#include <cstdint>
#include <functional>

namespace lull::scheduler {

// The most threads that work at once, the caller included.
int Threads();
// 0, or more than the process may use, means all cores. Work in flight is not disturbed.
void SetThreads(int threads);

// How many workers to split work of this cost into; 1 if a fork would not pay.
int WorkersFor(double cost_ns);

// Calls body(index, worker) once for each index in [0, count). No two calls with the same worker in
// [0, workers) overlap, so a worker may own scratch memory. The first exception is rethrown.
void ParallelFor(int64_t count, int workers, const std::function<void(int64_t, int)>& body);

}  // namespace lull::scheduler
