// A schedule's kernels, bound to the CPU.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <utility>
#include <vector>

#include "graph/memo/units.h"
#include "graph/schedule.h"
#include "lull/runtime.h"
#include "scheduler/task_graph.h"

namespace lull::graph {

struct CpuTasks {
  CpuTasks(const Schedule& schedule, const Config& config);

  // Puts them at the start of an arena, with the constants, and returns where.
  const uint64_t* WriteArguments(std::span<const uint64_t> arguments, std::byte* arena) const;

  std::vector<kernels::Executable> kernels;
  std::vector<KernelLabel> labels;
  int64_t elements = 0;  // Of them all.
  // The optional tasks and their slots, which are null unless the memo gives them a place.
  std::vector<std::pair<int32_t, Id>> optional;
  kernels::Timetable table;
  memo::Units units;
  scheduler::TaskGraph work, commit;
};

}  // namespace lull::graph
