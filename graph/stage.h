// A schedule that is bound to its device. Any number of threads may run one at once.
#pragma once

#include <chrono>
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
  KernelLabel label;
  std::chrono::steady_clock::time_point start;
  double ms;
  std::thread::id thread;
  DeviceIndex device = kHost;
  int stream = 0;
  Origin origin;  // A stage leaves it blank.
};

// What a profile collects.
struct Timeline {
  // Notes the bytes in use on all devices, and that many besides.
  void NoteMemory(int64_t extra_bytes = 0);

  std::vector<KernelTime> kernels;
  std::vector<std::string> new_plans;  // Why each was built.
  int64_t peak_bytes = 0;
};

struct RunRequest {
  std::span<const kernels::Buffer> inputs;
  std::span<const uint64_t> arguments;
  Timeline* timeline = nullptr;
  const kernels::Verdict* after = nullptr;  // Of a run that must prove clean for this one to count.
  bool memoizes = false;                    // Not in a loop, which reuses its buffers.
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
// For an optimized program that uses a GPU.
Stage BindToDevices(const Program& program, const Config& config);

}  // namespace lull::graph
