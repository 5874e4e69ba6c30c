#include "bench/scheduler/targets.h"

#include <algorithm>
#include <cmath>
#include <optional>
#include <ostream>
#include <ranges>
#include <string_view>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "bench/scheduler/runner.h"

namespace lull::bench {
namespace {

constexpr double kMinEfficiency = 0.9;
constexpr int kMissesShown = 8;

// Splits a name before its last part: into a cell and a runner, for example.
std::pair<std::string_view, std::string_view> SplitLast(std::string_view name) {
  const size_t slash = name.rfind('/');
  return {name.substr(0, slash), name.substr(slash + 1)};
}

// Has no value unless a peer ran in the same cell.
std::optional<double> OverBetterPeer(const Results& results, std::string_view cell, double ns) {
  std::optional<double> ratio;
  for (const std::string_view runner : kLibraries) {
    const auto peer = results.find(absl::StrCat(cell, "/", runner));
    if (IsLull(runner) || peer == results.end()) continue;
    ratio = std::max(ratio.value_or(0), ns / peer->second.at("per_task_ns"));
  }
  return ratio;
}

struct RunReadings {
  std::vector<Reading> empty_over_peer, over_peer, efficiency, bytes;
};

// Of lull as it is, or else of its variants.
RunReadings ReadRuns(const Results& results, bool variants) {
  RunReadings readings;
  for (const auto& [name, run] : results) {
    const auto [cell, runner] = SplitLast(name);
    if (!name.starts_with("run/") || !IsLull(runner) || variants == (runner == "lull")) continue;
    const double tasks = run.at("tasks"), task_ns = run.at("task_ns");
    if (const std::optional<double> ratio = OverBetterPeer(results, cell, run.at("per_task_ns"))) {
      readings.over_peer.push_back({*ratio, name});
      if (task_ns == 0) readings.empty_over_peer.push_back({*ratio, name});
    }
    // A narrow graph may forbid the efficiency to any scheduler.
    if (tasks >= 1000 && task_ns >= 1e4 && run.at("ideal_efficiency") >= kMinEfficiency) {
      readings.efficiency.push_back({run.at("efficiency"), name});
    }
    readings.bytes.push_back({(run.at("bytes") - 8 * run.at("edges")) / tasks, name});
  }
  return readings;
}

// The power of the size that build time grows by, from about 1,000 tasks to the most.
std::vector<Reading> BuildExponents(const Results& results) {
  std::map<std::string_view, std::map<double, double>> ns_by_shape_and_size;
  for (const auto& [name, build] : results) {
    const auto [graph, runner] = SplitLast(name);
    if (!name.starts_with("build/") || runner != "lull" || build.at("tasks") < 1000) continue;
    ns_by_shape_and_size[SplitLast(graph).first][build.at("tasks") + build.at("edges")] =
        build.at("tasks") * build.at("per_task_ns");
  }
  std::vector<Reading> readings;
  for (const auto& [shape, ns_by_size] : ns_by_shape_and_size) {
    const auto [small, small_ns] = *ns_by_size.begin();
    const auto [large, large_ns] = *ns_by_size.rbegin();
    // Over a narrow range, the step from one cache to the next would decide.
    if (large < 100 * small) continue;
    readings.push_back(
        {std::log(large_ns / small_ns) / std::log(large / small), std::string(shape)});
  }
  return readings;
}

std::vector<Reading> IdleCores(const Results& results) {
  std::vector<Reading> readings;
  for (const auto& [name, idle] : results) {
    if (name.starts_with("idle/") && name.ends_with("/lull")) {
      readings.push_back({idle.at("cores"), name});
    }
  }
  return readings;
}

// With the worst readings that miss, or else the nearest one.
void Print(const Verdict& verdict, std::ostream& out) {
  out << absl::StreamFormat("%s: %s, at %s %.3g (%d of %d miss)\n", verdict.status(),
                            verdict.target, verdict.at_least ? "least" : "most", verdict.limit,
                            verdict.misses(), verdict.readings.size());
  const int shown = std::clamp(verdict.misses(), 1, kMissesShown);
  for (const Reading& reading : verdict.readings | std::views::take(shown)) {
    out << absl::StreamFormat("  %8.3f  %s\n", reading.value, reading.where);
  }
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
  std::vector<Verdict> verdicts;
  for (const bool variants : {false, true}) {
    const RunReadings runs = ReadRuns(results, variants);
    const std::string which = variants ? ", with inlining off or bad costs" : "";
    if (!variants) {
      verdicts.push_back(
          {"time per empty task over the better peer's", 1.0 / 3, false, runs.empty_over_peer});
    }
    verdicts.push_back({"time over the better peer's" + which, 1.1, false, runs.over_peer});
    verdicts.push_back(
        {"efficiency from 1,000 tasks of 10 us" + which, kMinEfficiency, true, runs.efficiency});
    verdicts.push_back({"bytes per task, beyond 8 per edge" + which, 64, false, runs.bytes});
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

void TargetReporter::ReportRuns(const std::vector<Run>& runs) {
  display_->ReportRuns(runs);
  for (const Run& run : runs) {
    // A single repetition has no median.
    if (run.repetitions == 1 || run.aggregate_name == "median") {
      results_[run.run_name.function_name] = run.counters;
    }
  }
}

void TargetReporter::Finalize() {
  display_->Finalize();
  // The verdicts must not spoil JSON on the standard output.
  const bool is_console = dynamic_cast<benchmark::ConsoleReporter*>(display_) != nullptr;
  std::ostream& out = is_console ? GetOutputStream() : GetErrorStream();
  out << "\nTargets\n";
  for (const Verdict& verdict : Judge(results_)) Print(verdict, out);
}

}  // namespace lull::bench
