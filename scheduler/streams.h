// Spreads a task graph over queues that each run their tasks in order, such as a GPU's streams.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "scheduler/task_graph.h"

namespace lull::scheduler {

struct StreamTask {
  int stream = 0;
  std::vector<int32_t> waits_for;  // Tasks on other streams, where nothing else implies that.
  bool awaited = false;            // Whether another waits for it.
};

// Each task, in order, goes where it can start first; waiting for another stream costs `wait_ns`.
// Edges point forwards, and come in the order of `after`.
std::vector<StreamTask> AssignStreams(std::span<const double> costs_ns, std::span<const Edge> edges,
                                      int streams, double wait_ns);

}  // namespace lull::scheduler
