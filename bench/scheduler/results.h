// What the benchmark measures. Times are medians, in nanoseconds.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace lull::bench {

struct RunResult {
  std::string runner;
  double run_ns = 0;        // Of one run among others, back to back.
  double spread = 0;        // The interquartile range of run_ns, over the median.
  double first_run_ns = 0;  // One sample: the run after the build, before any cost is learnt.
  // Of one run that starts with the workers asleep. Only for short runs.
  std::optional<double> from_idle_ns;
  int64_t bytes = 0;  // The peak, over a build and a run.
};

struct Cell {
  std::string shape;
  int32_t tasks = 0;
  int64_t edges = 0;
  double task_ns = 0;
  int threads = 0;
  double bound_ns = 0;  // See LowerBound.
  double ideal_ns = 0;  // See ListSchedule.
  int rounds = 0;
  std::vector<RunResult> runs;
};

struct BuildResult {
  std::string shape, runner;
  int32_t tasks = 0;
  int64_t edges = 0;
  double build_ns = 0;
};

struct IdleResult {
  std::string runner;
  int threads = 0;
  double wind_down_ns = 0;  // From the end of a run until the workers sleep; see Settle.
  double cores = 0;         // The processor time that they use from then on.
};

struct Results {
  std::vector<Cell> cells;
  std::vector<BuildResult> builds;
  std::vector<IdleResult> idles;
};

}  // namespace lull::bench
