// A schedule that is bound to its device. Any number of threads may run one at once.
#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <thread>
#include <vector>

#include "graph/schedule.h"
#include "kernels/buffer.h"
#include "lull/runtime.h"

namespace lull::graph {

struct KernelTime {
  std::string name;
  double ms;
  std::thread::id thread;
};

using CheckFailures = std::vector<kernels::CheckFailure>;

struct RunResult {
  std::vector<kernels::Buffer> outputs;  // None if a check failed.
  CheckFailures failed_checks;
  int64_t kernels_run = 0;
  // Set if a GPU has yet to run some checks; it waits for those. If any fail, the outputs are
  // worthless, and no input has been overwritten.
  std::function<CheckFailures()> late_checks;
};

// Allocates, runs what can fail, and only if nothing did overwrites inputs. Throws MemoryError,
// DeviceError or Cancelled. `times`, if given, gets a record for each kernel.
using Stage =
    std::function<RunResult(std::span<const kernels::Buffer> inputs,
                            std::span<const uint64_t> arguments, std::vector<KernelTime>* times)>;

Stage BindToCpu(const Schedule& schedule, const Config& config);
Stage BindToGpu(const Schedule& schedule, DeviceIndex gpu, const Config& config);

}  // namespace lull::graph
