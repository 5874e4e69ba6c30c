#include "bench/scheduler/targets.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <map>
#include <optional>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "bench/scheduler/runner.h"

namespace lull::bench {
namespace {

using Metric = std::function<std::optional<double>(const Cell&, const RunResult&)>;

// Of lull as it is, or else of its variants.
std::vector<Reading> Read(const Results& results, bool variants, const Metric& metric) {
  std::vector<Reading> readings;
  for (const Cell& cell : results.cells) {
    for (const RunResult& run : cell.runs) {
      if (!IsLull(run.runner) || variants == (run.runner == "lull")) continue;
      if (const std::optional<double> value = metric(cell, run)) {
        readings.push_back({*value, absl::StrCat(Describe(cell), ", ", run.runner)});
      }
    }
  }
  return readings;
}

std::optional<double> OverBetterPeer(const Cell& cell, const RunResult& run) {
  std::optional<double> ratio;
  for (const RunResult& peer : cell.runs) {
    if (IsPeer(peer.runner)) ratio = std::max(ratio.value_or(0), run.run_ns / peer.run_ns);
  }
  return ratio;
}

std::optional<double> OverBetterPeerIfEmpty(const Cell& cell, const RunResult& run) {
  return cell.task_ns == 0 ? OverBetterPeer(cell, run) : std::nullopt;
}

constexpr double kMinEfficiency = 0.9;

std::optional<double> Efficiency(const Cell& cell, const RunResult& run) {
  if (cell.tasks < 1000 || cell.task_ns < 1e4) return std::nullopt;
  if (cell.bound_ns < kMinEfficiency * cell.ideal_ns) return std::nullopt;  // The graph forbids it.
  return cell.bound_ns / run.run_ns;
}

std::optional<double> BytesPerTask(const Cell& cell, const RunResult& run) {
  return static_cast<double>(run.bytes - 8 * cell.edges) / cell.tasks;
}

// The power of the size that build time grows by, from about 1,000 tasks to the most.
std::vector<Reading> BuildExponents(const Results& results) {
  std::map<std::string, std::map<int32_t, const BuildResult*>> by_shape;
  for (const BuildResult& build : results.builds) {
    if (build.runner == "lull" && build.tasks >= 1000) by_shape[build.shape][build.tasks] = &build;
  }
  std::vector<Reading> readings;
  for (const auto& [shape, builds] : by_shape) {
    const BuildResult& small = *builds.begin()->second;
    const BuildResult& large = *builds.rbegin()->second;
    const double growth = static_cast<double>(large.tasks + large.edges) /
                          static_cast<double>(small.tasks + small.edges);
    // Over a narrow range, the step from one cache to the next would decide.
    if (growth < 100) continue;
    readings.push_back({std::log(large.build_ns / small.build_ns) / std::log(growth),
                        absl::StrCat(shape, ", ", small.tasks, " to ", large.tasks, " tasks")});
  }
  return readings;
}

std::vector<Reading> IdleCores(const Results& results) {
  std::vector<Reading> readings;
  for (const IdleResult& idle : results.idles) {
    if (idle.runner == "lull") {
      readings.push_back({idle.cores, absl::StrCat("after a run on ", idle.threads, " threads")});
    }
  }
  return readings;
}

}  // namespace

int Verdict::misses() const {
  return static_cast<int>(std::ranges::count_if(readings, [&](const Reading& reading) {
    return at_least ? reading.value < limit : reading.value > limit;
  }));
}

std::string Verdict::status() const {
  return readings.empty() ? "not measured" : misses() == 0 ? "met" : "missed";
}

std::vector<Verdict> Judge(const Results& results) {
  std::vector<Verdict> verdicts = {{"time per empty task over the better peer's", 1.0 / 3, false,
                                    Read(results, false, OverBetterPeerIfEmpty)}};
  for (const bool variants : {false, true}) {
    const std::string which = variants ? ", with inlining off or bad costs" : "";
    verdicts.push_back({"time over the better peer's" + which, 1.1, false,
                        Read(results, variants, OverBetterPeer)});
    verdicts.push_back({"efficiency from 1,000 tasks of 10 us" + which, kMinEfficiency, true,
                        Read(results, variants, Efficiency)});
    verdicts.push_back({"bytes per task, beyond 8 per edge" + which, 64, false,
                        Read(results, variants, BytesPerTask)});
  }
  // Linear, with room for a large graph's cache misses and page faults: 4 times over 1,000 times.
  verdicts.push_back({"build time as a power of the size", 1.2, false, BuildExponents(results)});
  verdicts.push_back({"cores in use while idle", 0.001, false, IdleCores(results)});
  for (Verdict& verdict : verdicts) {
    std::ranges::stable_sort(verdict.readings, {}, [&](const Reading& reading) {
      return verdict.at_least ? reading.value : -reading.value;
    });
  }
  return verdicts;
}

std::string Describe(const Cell& cell) {
  return absl::StrCat(cell.shape, ", ", cell.tasks, " x ",
                      cell.task_ns == 0 ? "empty" : FormatNs(cell.task_ns), ", ", cell.threads,
                      cell.threads == 1 ? " thread" : " threads");
}

std::string FormatNs(double ns) {
  for (const char* unit : {"ns", "us", "ms"}) {
    if (std::abs(ns) < 999.5) return absl::StrFormat("%.3g %s", ns, unit);
    ns /= 1000;
  }
  return absl::StrFormat("%.3g s", ns);
}

}  // namespace lull::bench
