// What a run of a plan takes and gives.
#pragma once

#include <algorithm>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "graph/base/call.h"
#include "graph/lowering/schedule.h"
#include "kernels/backends.h"
#include "kernels/memory/buffer.h"

namespace lull::graph {

struct KernelTime {
  KernelLabel label;
  kernels::KernelSpan span;
  DeviceIndex device = kHost;
  Origin origin;  // A stage leaves it blank.
};

// What a profile collects.
struct Timeline {
  // Notes the bytes in use on all devices, and that many besides.
  void NoteMemory(int64_t extra_bytes = 0) {
    peak_bytes = std::max(peak_bytes, kernels::TotalUsage().bytes + extra_bytes);
  }

  std::vector<KernelTime> kernels;
  std::vector<std::string> new_plans;  // Why each was built.
  int64_t peak_bytes = 0;
};

struct RunRequest {
  std::span<const kernels::Buffer> inputs;
  std::span<const uint64_t> arguments;
  Timeline* timeline = nullptr;
  const kernels::PendingChecks* after = nullptr;  // Checks that must pass for this run to count.
  bool memoizes = false;                          // Not in a loop, which reuses its buffers.
};

struct RunResult {
  std::vector<kernels::Buffer> outputs;  // If the answer is clean.
  kernels::PendingChecks::Answer answer;
  int64_t kernels_run = 0;
  std::vector<std::shared_ptr<const kernels::PendingChecks>>
      pending_checks;  // What is not in the answer yet.

  // Waits for those.
  void AwaitChecks() {
    for (; !pending_checks.empty(); pending_checks.pop_back()) {
      const auto [failed_checks, skipped] = pending_checks.back()->Wait();
      answer.failed_checks.insert(answer.failed_checks.end(), failed_checks.begin(),
                                  failed_checks.end());
      answer.skipped |= skipped;
    }
  }
};

}  // namespace lull::graph
