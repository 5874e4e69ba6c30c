#pragma once

#include <oneapi/tbb/task_arena.h>
#include <oneapi/tbb/task_group.h>

namespace lull::scheduler {

tbb::task_arena& Arena();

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

}  // namespace lull::scheduler
