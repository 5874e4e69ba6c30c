// What a thread's pending nodes cost, beside computing each at its call.
#pragma once

#include <cstdint>
#include <vector>

#include "graph/nodes/child_graphs.h"
#include "graph/nodes/node.h"

namespace lull::graph {

struct Backlog {
  // The pending nodes that the user holds. All that follows is about computing these.
  std::vector<Edge> held;
  int64_t nodes = 0;  // How many it would compute for the first time.
  // The nodes that it would free. One with a kernel of its own counts several times, for its plan.
  int64_t weight = 0;
  int64_t pinned_bytes = 0;  // What the values that it would free take.
  int64_t result_bytes = 0;  // What would outlive it, as history too.
};

// Drops from the thread's lists what is dead or settled.
void TrimLog(ThreadGraphs& thread);

Backlog MeasureBacklog(const ThreadGraphs& thread);

}  // namespace lull::graph
