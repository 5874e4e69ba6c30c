#include "graph/base/settings.h"

#include <algorithm>
#include <array>
#include <concepts>
#include <cstdlib>
#include <mutex>
#include <optional>
#include <utility>

#include "absl/strings/numbers.h"
#include "graph/base/call.h"
#include "graph/base/modes.h"
#include "kernels/backends.h"
#include "scheduler/threads.h"

namespace lull::graph {
namespace {

constinit std::mutex mutex;
constinit std::optional<Config> current;
constinit std::atomic<uint64_t> version = 1;
// For recording, which takes no lock. It is no float until there is a Config.
constinit std::atomic<DType> process_dtype = boolean;

template <class T>
void ReadVariable(const char* name, T& setting) {
  const char* text = std::getenv(name);
  if (text == nullptr || *text == '\0') return;
  if constexpr (std::same_as<T, std::string>) {
    setting = text;
  } else if constexpr (std::same_as<T, bool>) {
    if (!absl::SimpleAtob(text, &setting)) {
      Fail<ValueError>(name, " must be 0 or 1, but is '", text, "'");
    }
  } else if constexpr (std::same_as<T, DType>) {
    for (const DType dtype : {f16, bf16, f32, f64}) {
      if (Text(setting = dtype) == text) return;
    }
    Fail<ValueError>(name, " must be f16, bf16, f32 or f64, but is '", text, "'");
  } else if (!absl::SimpleAtoi(text, &setting)) {
    Fail<ValueError>(name, " must be an integer, but is '", text, "'");
  }
}

Config FromEnvironment() {
  Config config;
  ReadVariable("LULL_THREADS", config.threads);
  ReadVariable("LULL_FUSE", config.fuse);
  ReadVariable("LULL_CACHE_PLANS", config.cache_plans);
  ReadVariable("LULL_MEMOIZE", config.memoize);
  ReadVariable("LULL_AUTO_BATCH", config.auto_batch);
  ReadVariable("LULL_JIT", config.jit);
  ReadVariable("LULL_EAGER", config.eager);
  ReadVariable("LULL_MEMORY_LIMIT", config.memory_limit);
  ReadVariable("LULL_PENDING_LIMIT", config.pending_limit);
  ReadVariable("LULL_TF32", config.tf32);
  ReadVariable("LULL_DEBUG", config.debug);
  ReadVariable("LULL_MEMO_LIMIT", config.memo_limit);
  ReadVariable("LULL_DEFAULT_DTYPE", config.default_dtype);
  ReadVariable("LULL_ROLL_LOOPS", config.roll_loops);
  ReadVariable("LULL_MATCH_REPEATS", config.match_repeats);
  return config;
}

void Apply(const Config& config) {
  const auto check = [](const char* name, int64_t value, int64_t lowest) {
    if (value < lowest) Fail<ValueError>(name, " must be at least ", lowest, ", but is ", value);
  };
  check("threads (LULL_THREADS)", config.threads, 0);
  check("memory_limit (LULL_MEMORY_LIMIT)", config.memory_limit, -1);
  check("pending_limit (LULL_PENDING_LIMIT)", config.pending_limit, -1);
  check("memo_limit (LULL_MEMO_LIMIT)", config.memo_limit, -1);
  if (config.debug < 0 || config.debug > 2) {
    Fail<ValueError>("debug (LULL_DEBUG) must be 0, 1 or 2, but is ", config.debug);
  }
  if (!kernels::IsFloat(config.default_dtype))
    Fail<ValueError>("default_dtype must be a float, but is ", config.default_dtype);
  scheduler::SetThreads(config.threads);
  for (const kernels::Backend* backend : kernels::AllBackends())
    backend->SetMemoryLimit(config.memory_limit);
  current = config;
  process_dtype = config.default_dtype;
  ++version;
}

}  // namespace

Config CurrentConfig() {
  // A flush asks several times.
  static constinit thread_local std::pair<uint64_t, Config> seen;
  CheckNotOrphan();
  if (seen.first == ConfigVersion()) return seen.second;
  const std::lock_guard lock(mutex);
  if (!current) Apply(FromEnvironment());
  seen = {ConfigVersion(), current.value()};
  return seen.second;
}

uint64_t ConfigVersion() { return version.load(std::memory_order_acquire); }

void Configure(const Config& config) {
  const std::lock_guard lock(mutex);
  Apply(config);
  ++recording_epoch;
}

const Diagnostics& CurrentDiagnostics() {
  static const Diagnostics& diagnostics = *new Diagnostics([] {
    Diagnostics read;
    ReadVariable("LULL_DUMP", read.dump_folder);
    ReadVariable("LULL_VERIFY", read.verifies);
    return read;
  }());
  return diagnostics;
}

DType DefaultDType() {
  if (modes.default_dtype) return *modes.default_dtype;
  const DType dtype = process_dtype.load(std::memory_order_relaxed);
  return kernels::IsFloat(dtype) ? dtype : CurrentConfig().default_dtype;
}

DebugLevel CurrentDebugLevel() {
  constexpr std::array kLevels = {DebugLevel::kOff, DebugLevel::kNan, DebugLevel::kInfinity};
  return std::max(call_modes.debug, kLevels.at(CurrentConfig().debug));
}

void MeetCancelRequest() {
  cancel_requested = false;
  Fail<Cancelled>("it was cancelled; nothing is lost, and the next read tries again");
}

}  // namespace lull::graph
