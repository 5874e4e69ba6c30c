#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "graph/lowering/lowering.h"
#include "kernels/ir/timetable.h"
#include "scheduler/task_graph.h"

namespace lull::graph {

// Offsets in one arena, and the order that the tasks must keep.
struct MemoryPlan {
  static constexpr int64_t kNowhere = -1;

  int64_t arena_bytes = 0;
  std::vector<int64_t> slot_offsets;  // kNowhere for all but temporaries.
  std::vector<int64_t> scratch_offsets;
  // From each writer to its readers, and from each user of a range to the task that reuses it.
  std::vector<scheduler::Edge> edges;
};

MemoryPlan PlanMemory(const PlacedProgram& layout, const std::vector<Task>& tasks,
                      const Commit& commit, std::span<const kernels::Demand> demands,
                      int64_t alignment);

}  // namespace lull::graph
