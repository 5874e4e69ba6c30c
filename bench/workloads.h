// The workloads of docs/benchmarking.md, as a user of lull would write them.
#pragma once

#include <cstdint>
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
  std::function<Workload()> make;  // On the default device.
  int steps_per_round;
};

// The `pointwise` workload, over other inputs of one shape.
Workload pointwise_over(const lull::Tensor& input, const lull::Tensor& r);

// The `embedding` workload, with a table of that many rows.
Workload embedding(int64_t rows);

// The `gpt` workload. In a job, each rank takes batches of its own.
Workload gpt(bool shard_state);

// By name.
const std::map<std::string, WorkloadSpec>& workloads();

}  // namespace bench
