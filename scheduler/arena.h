#pragma once

#include <oneapi/tbb/task_arena.h>
#include <oneapi/tbb/task_group.h>

#ifdef __SANITIZE_THREAD__
#include "scheduler/thread_group.h"
#endif

namespace lull::scheduler {

tbb::task_arena& Arena();

// False after a fork, which leaves TBB's workers behind, and perhaps its locks taken.
bool HasWorkers();

#ifdef __SANITIZE_THREAD__

using Group = ThreadGroup;

template <bool kIsolated = false, class Body>
void ForkAndJoin(const Body& body) {
  Group group;
  group.RunAndWait([&] { body(group); });
}

#else

using Group = tbb::task_group;

// Runs body(group) in the arena, and waits for what it adds to the group. Unless it is isolated, it
// helps with any of the arena's work meanwhile.
template <bool kIsolated = false, class Body>
void ForkAndJoin(const Body& body) {
  const auto run = [&] {
    // A bound context would skip our tasks, silently, once a caller's own group is cancelled.
    tbb::task_group_context context(tbb::task_group_context::isolated);
    tbb::task_group group(context);
    group.run_and_wait([&] { body(group); });
  };
  Arena().execute([&] { kIsolated ? tbb::this_task_arena::isolate(run) : run(); });
}

#endif

}  // namespace lull::scheduler
