// The graphs that the benchmark runs, and what an ideal scheduler would make of them.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>
#include <vector>

#include "scheduler/task_graph.h"

namespace lull::bench {

inline constexpr std::array<std::string_view, 6> kShapes = {"chain",     "fan",    "tree",
                                                            "wavefront", "random", "training"};
inline constexpr int32_t kMinTasks = 4;

struct Dag {
  int32_t tasks() const { return static_cast<int32_t>(weights.size()); }

  std::vector<double> weights;  // Each task's length over the mean length.
  // Each leads to a later task, and they are sorted by that task.
  std::vector<scheduler::Edge> edges;
};

// The same graph on every call. `shape` is one of kShapes.
Dag MakeDag(std::string_view shape, int32_t tasks);

// No schedule is shorter than this many mean tasks: the critical path, or each thread's share.
double LowerBound(const Dag& dag, int threads);
// The length of a schedule that has no overhead, and starts the longest remaining path first.
double ListSchedule(const Dag& dag, int threads);

}  // namespace lull::bench
