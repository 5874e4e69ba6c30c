// A schedule that is bound to its device. Any number of threads may run one at once.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <thread>
#include <vector>

#include "graph/schedule.h"
#include "kernels/buffer.h"
#include "kernels/verdict.h"
#include "lull/runtime.h"

namespace lull::graph {

struct KernelTime {
  std::string name;
  double ms;
  std::thread::id thread;
};

struct RunRequest {
  std::span<const kernels::Buffer> inputs;
  std::span<const uint64_t> arguments;
  std::vector<KernelTime>* times = nullptr;  // Gets a record for each kernel.
  const kernels::Verdict* after = nullptr;  // Of a run that must prove clean for this one to count.
};

struct RunResult {
  std::vector<kernels::Buffer> outputs;  // If the answer is clean.
  kernels::Verdict::Answer answer;
  int64_t kernels_run = 0;
  std::vector<std::shared_ptr<const kernels::Verdict>> late;  // What is not in the answer yet.

  // Waits for those.
  void CollectLate() {
    for (; !late.empty(); late.pop_back()) {
      const auto [failed_checks, skipped] = late.back()->Wait();
      answer.failed_checks.insert(answer.failed_checks.end(), failed_checks.begin(),
                                  failed_checks.end());
      answer.skipped |= skipped;
    }
  }
};

// Allocates, runs what can fail, and only if nothing did overwrites inputs. Throws MemoryError,
// DeviceError or Cancelled.
using Stage = std::function<RunResult(const RunRequest&)>;

Stage BindToCpu(const Schedule& schedule, const Config& config);
Stage BindToGpu(const Schedule& schedule, DeviceIndex gpu, const Config& config);

}  // namespace lull::graph
