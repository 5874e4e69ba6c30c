// The process-wide Config and counters.
#pragma once

#include <atomic>
#include <cstdint>
#include <string>

#include "graph/base/call.h"
#include "lull/runtime.h"

namespace lull::graph {

// The first call reads the LULL_* variables, and throws ValueError for a bad one.
Config CurrentConfig();
// It changes with each Configure.
uint64_t ConfigVersion();
void Configure(const Config& config);
// From LULL_DUMP and LULL_VERIFY, which are for work on lull itself.
struct Diagnostics {
  std::string dump_folder;
  bool verifies = false;
};
const Diagnostics& CurrentDiagnostics();

// Changes when recording may have to compute: with each Configure, and as values are stored. So its
// hot path reads nothing else.
inline constinit std::atomic<uint32_t> recording_epoch = 1;

// The type that this thread's Defaults name, or else the Config.
DType DefaultDType();

// The level of this thread's DebugMode, or the Config's if that is higher.
DebugLevel CurrentDebugLevel();

// Set by request_cancel, and cleared by the flush that stops for it.
inline constinit std::atomic<bool> cancel_requested = false;
// Clears that, and throws Cancelled.
[[noreturn]] void MeetCancelRequest();

struct Counters {
  std::atomic<int64_t> flushes, forced_flushes, kernels_run, plans_built, plan_hits, memo_hits,
      elements_computed, repeats;
};
inline constinit Counters counters;

}  // namespace lull::graph
