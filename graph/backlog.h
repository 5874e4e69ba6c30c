// What a thread's pending nodes cost, beside computing each at its call.
#pragma once

#include <cstdint>
#include <vector>

#include "graph/child_graphs.h"
#include "graph/node.h"

namespace lull::graph {

struct Backlog {
  // The pending nodes that the user holds. All that follows is about computing these.
  std::vector<Edge> held;
  int64_t nodes = 0;  // That it would compute for the first time.
  // The nodes that it would free. One with a kernel of its own counts several times, for its plan.
  int64_t weight = 0;
  int64_t pinned_bytes = 0;  // Of the values that it would free.
  int64_t owed_bytes = 0;    // Of the values that would outlive it, as history too.
};

// Drops from the thread's lists what is dead or settled.
void TrimLog(ThreadGraphs& thread);

Backlog MeasureBacklog(const ThreadGraphs& thread);

}  // namespace lull::graph
