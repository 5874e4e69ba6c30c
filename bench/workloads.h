// The workloads of docs/benchmarks.md, as a user of lull would write them.
#pragma once

#include <functional>
#include <map>
#include <string>

#include "lull/lull.h"

namespace bench {

struct Workload {
  // Runs the step of that number and returns the result that it read.
  std::function<float(int)> step;
  // What must match libtorch's, in full. Call it before any step.
  std::function<lull::Tensors()> evidence;
};

struct WorkloadSpec {
  Workload (*make)();
  int steps_per_round;
};

// By name.
const std::map<std::string, WorkloadSpec>& workloads();

}  // namespace bench
