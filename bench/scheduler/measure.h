// Takes the measurements. The runners take turns in rounds, so that a slow spell of the host
// touches them alike, and each figure is the median over the rounds.
#pragma once

#include <string>
#include <vector>

#include "bench/scheduler/dag.h"
#include "bench/scheduler/results.h"

namespace lull::bench {

struct Method {
  std::vector<std::string> runners;
  int min_rounds = 3;
  // A short cell gets more rounds, until each runner has had about this long.
  double ms_per_runner = 30;
};

// Throws std::runtime_error if a runner skips or repeats a task, or breaks an edge.
Cell MeasureCell(const std::string& shape, const Dag& dag, double task_ns, int threads,
                 const Method& method);
std::vector<BuildResult> MeasureBuilds(const std::string& shape, const Dag& dag,
                                       const Method& method);
std::vector<IdleResult> MeasureIdle(int threads, const Method& method);

}  // namespace lull::bench
