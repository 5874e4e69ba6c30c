#include "bench/scheduler/report.h"

#include <algorithm>
#include <optional>
#include <ranges>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "bench/scheduler/host.h"

namespace lull::bench {
namespace {

// Empty tasks have none.
std::optional<double> Efficiency(const Cell& cell, const RunResult& run) {
  return cell.bound_ns > 0 ? std::optional(cell.bound_ns / run.run_ns) : std::nullopt;
}

std::string OrNull(std::optional<double> value) {
  return value ? absl::StrFormat("%.6g", *value) : "null";
}

std::string Array(const std::vector<std::string>& items) {
  return absl::StrCat("[\n  ", absl::StrJoin(items, ",\n  "), "\n ]");
}

}  // namespace

std::string Text(const Cell& cell) {
  std::string text = absl::StrFormat(
      "%-42s%10s%7s%11s%10s%10s%10s%11s\n", absl::StrCat(Describe(cell), " (", cell.rounds, "x)"),
      "per task", "spread", "efficiency", "run", "from idle", "first run", "bytes/task");
  for (const RunResult& run : cell.runs) {
    const std::optional<double> efficiency = Efficiency(cell, run);
    absl::StrAppendFormat(&text, "  %-40s%10s%6.0f%%%11s%10s%10s%10s%11.1f\n", run.runner,
                          FormatNs(run.run_ns / cell.tasks), 100 * run.spread,
                          efficiency ? absl::StrFormat("%.1f%%", 100 * *efficiency) : "-",
                          FormatNs(run.run_ns),
                          run.from_idle_ns ? FormatNs(*run.from_idle_ns) : "-",
                          FormatNs(run.first_run_ns), static_cast<double>(run.bytes) / cell.tasks);
  }
  return text;
}

std::string Text(const std::vector<BuildResult>& builds) {
  if (builds.empty()) return "";
  std::string text = absl::StrFormat("%s, %d tasks, %d edges; build per task:", builds[0].shape,
                                     builds[0].tasks, builds[0].edges);
  for (const BuildResult& build : builds) {
    absl::StrAppend(&text, "  ", build.runner, " ", FormatNs(build.build_ns / build.tasks));
  }
  return text + "\n";
}

std::string Text(const IdleResult& idle) {
  return absl::StrFormat("idle, %d threads: %s sleeps within %s, and then uses %.4f cores\n",
                         idle.threads, idle.runner, FormatNs(idle.wind_down_ns), idle.cores);
}

std::string Text(const Verdict& verdict, int worst) {
  std::string text = absl::StrFormat("%s: %s, at %s %.3g", verdict.status(), verdict.target,
                                     verdict.at_least ? "least" : "most", verdict.limit);
  if (!verdict.readings.empty()) {
    absl::StrAppend(&text, " (", verdict.misses(), " of ", verdict.readings.size(), " miss)");
  }
  for (const Reading& reading :
       verdict.readings | std::views::take(std::max(std::min(verdict.misses(), worst), 1))) {
    absl::StrAppendFormat(&text, "\n  %8.3f  %s", reading.value, reading.where);
  }
  return text + "\n";
}

std::string Json(const Results& results, const std::vector<Verdict>& verdicts) {
  std::vector<std::string> runs, builds, idles, targets;
  builds.reserve(results.builds.size());
  idles.reserve(results.idles.size());
  for (const Cell& cell : results.cells) {
    for (const RunResult& run : cell.runs) {
      runs.push_back(absl::StrFormat(
          R"({"shape": "%s", "tasks": %d, "edges": %d, "task_ns": %g, "threads": %d, )"
          R"("runner": "%s", "rounds": %d, "run_ns": %g, "per_task_ns": %g, "spread": %.3g, )"
          R"("first_run_ns": %g, "from_idle_ns": %s, "bound_ns": %g, "ideal_ns": %g, )"
          R"("efficiency": %s, "bytes": %d})",
          cell.shape, cell.tasks, cell.edges, cell.task_ns, cell.threads, run.runner, cell.rounds,
          run.run_ns, run.run_ns / cell.tasks, run.spread, run.first_run_ns,
          OrNull(run.from_idle_ns), cell.bound_ns, cell.ideal_ns, OrNull(Efficiency(cell, run)),
          run.bytes));
    }
  }
  for (const BuildResult& build : results.builds) {
    builds.push_back(absl::StrFormat(
        R"({"shape": "%s", "tasks": %d, "edges": %d, "runner": "%s", "build_ns": %g, )"
        R"("per_task_ns": %g})",
        build.shape, build.tasks, build.edges, build.runner, build.build_ns,
        build.build_ns / build.tasks));
  }
  for (const IdleResult& idle : results.idles) {
    idles.push_back(
        absl::StrFormat(R"({"runner": "%s", "threads": %d, "wind_down_ns": %g, "cores": %g})",
                        idle.runner, idle.threads, idle.wind_down_ns, idle.cores));
  }
  for (const Verdict& verdict : verdicts) {
    std::optional<double> worst;
    if (!verdict.readings.empty()) worst = verdict.readings[0].value;
    targets.push_back(absl::StrFormat(
        R"({"target": "%s", "limit": %g, "status": "%s", "readings": %d, "misses": %d, )"
        R"("worst": %s})",
        verdict.target, verdict.limit, verdict.status(), verdict.readings.size(), verdict.misses(),
        OrNull(worst)));
  }
  return absl::StrCat("{\n \"processor\": \"", ProcessorName(),
                      "\",\n \"targets\": ", Array(targets), ",\n \"runs\": ", Array(runs),
                      ",\n \"builds\": ", Array(builds), ",\n \"idle\": ", Array(idles), "\n}\n");
}

}  // namespace lull::bench
