#include "bench/scheduler/work.h"

#include <x86intrin.h>

#include <algorithm>
#include <limits>

#include "absl/strings/str_cat.h"
#include "bench/scheduler/host.h"

namespace lull::bench {
namespace {

// The time-stamp counter runs at a fixed rate, and is read in half the time of the system's clock.
void SpinFor(uint64_t ticks) {
  const uint64_t start = __rdtsc();
  while (__rdtsc() - start < ticks) {
  }
}

struct Calibration {
  double ticks_per_ns;
  double overshoot_ticks;  // What a spin takes beyond what it was asked for.
};

Calibration Calibrate() {
  const double start_ns = NowNs();
  const uint64_t start = __rdtsc();
  constexpr int kSpins = 200;
  std::vector<double> overshoots;
  // Over many lengths, since a spin ends on a whole number of reads.
  while (NowNs() - start_ns < 2e7) {
    uint64_t expected = __rdtsc();
    for (int ticks = 200; ticks < 200 + kSpins; ++ticks) {
      SpinFor(ticks);
      expected += ticks;
    }
    overshoots.push_back(static_cast<double>(__rdtsc() - expected) / kSpins);
  }
  const double ticks_per_ns = static_cast<double>(__rdtsc() - start) / (NowNs() - start_ns);
  std::ranges::sort(overshoots);
  return {ticks_per_ns, overshoots[overshoots.size() / 2]};
}

}  // namespace

Work::Work(const Dag& dag, double task_ns) : dag_(dag), task_ns_(task_ns), records_(dag.tasks()) {
  if (task_ns == 0) return;
  static const Calibration clock = Calibrate();
  for (const double weight : dag.weights) {
    const double ticks = weight * task_ns * clock.ticks_per_ns - clock.overshoot_ticks;
    ticks_.push_back(
        static_cast<uint32_t>(std::clamp<double>(ticks, 0, std::numeric_limits<uint32_t>::max())));
  }
}

void Work::Spin(int32_t task) const {
  if (!ticks_.empty()) SpinFor(ticks_[task]);
}

void Work::Do(int32_t task) {
  if (!watching_) [[likely]] {
    return Spin(task);
  }
  Record& record = records_[task];
  record.start.store(++events_, std::memory_order_relaxed);
  ++record.runs;
  Spin(task);
  record.end.store(++events_, std::memory_order_relaxed);
}

std::string Work::Check(const std::function<void()>& run) {
  for (Record& record : records_) record.runs.store(0, std::memory_order_relaxed);
  watching_ = true;
  run();
  watching_ = false;
  for (int32_t task = 0; task < dag_.tasks(); ++task) {
    const int32_t runs = records_[task].runs;
    if (runs != 1) return absl::StrCat("task ", task, " ran ", runs, " times");
  }
  for (const auto [before, after] : dag_.edges) {
    if (records_[after].start < records_[before].end) {
      return absl::StrCat("task ", after, " started before task ", before, " had ended");
    }
  }
  return "";
}

}  // namespace lull::bench
