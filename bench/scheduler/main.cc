// The scheduler's microbenchmarks: reads the flags, and walks the grid.
#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <iostream>
#include <span>
#include <stdexcept>
#include <string>
#include <vector>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "bench/scheduler/measure.h"
#include "bench/scheduler/report.h"
#include "bench/scheduler/runner.h"
#include "scheduler/threads.h"

namespace lull::bench {
namespace {

constexpr double kMaxWorkNs = 1e9;

struct Flags {
  std::vector<std::string> shapes{kShapes.begin(), kShapes.end()};
  std::vector<int> tasks = {16, 128, 1024, 16384, 1048576};
  std::vector<int> task_ns = {0, 100, 1000, 10000, 100000};
  std::vector<int> threads;
  Method method{.runners = {kRunners.begin(), kRunners.end()}};
  int worst = 8;
  std::string json;
};

Flags DefaultFlags() {
  Flags flags;
  const int cores = scheduler::Threads();
  for (int threads = 1; threads < cores; threads *= 2) flags.threads.push_back(threads);
  flags.threads.push_back(cores);
  return flags;
}

std::string Usage(const Flags& flags) {
  const auto list = [](const auto& items) { return absl::StrJoin(items, ","); };
  return absl::StrCat(
      "Times lull's scheduler beside a serial loop, tbb::flow::graph and Taskflow, on every\n"
      "combination of these lists that has at most a second of work. The defaults:\n",
      "  --shape=", list(flags.shapes), "\n  --tasks=", list(flags.tasks),
      "\n  --task_ns=", list(flags.task_ns), "\n  --threads=", list(flags.threads),
      "\n  --runner=", list(flags.method.runners), "\n  --rounds=", flags.method.min_rounds,
      "   the fewest samples of each figure\n  --ms=", flags.method.ms_per_runner,
      "      sample a short cell for this long per runner\n  --worst=", flags.worst,
      "    how many misses to list for each target\n"
      "  --json=FILE  where to write the results, for bench/scheduler/plot\n");
}

int ParseNumber(std::string_view text, int low, int high) {
  int number = 0;
  if (absl::SimpleAtoi(text, &number) && number >= low && number <= high) return number;
  throw std::invalid_argument(absl::StrCat("'", text, "' is not from ", low, " to ", high));
}

std::vector<int> ParseNumbers(std::string_view text, int low, int high) {
  std::vector<int> numbers;
  for (const std::string_view item : absl::StrSplit(text, ',')) {
    numbers.push_back(ParseNumber(item, low, high));
  }
  return numbers;
}

std::vector<std::string> ParseNames(std::string_view text, std::span<const std::string_view> all) {
  std::vector<std::string> names = absl::StrSplit(text, ',');
  for (const std::string& name : names) {
    if (std::ranges::find(all, name) == all.end()) {
      throw std::invalid_argument(absl::StrCat("'", name, "' is not in ", absl::StrJoin(all, ",")));
    }
  }
  return names;
}

void ParseFlag(std::string_view argument, Flags& flags) {
  constexpr int kMax = 100'000'000;
  const std::pair<std::string_view, std::string_view> parts =
      absl::StrSplit(argument, absl::MaxSplits('=', 1));
  const auto [name, value] = parts;
  if (name == "--shape") {
    flags.shapes = ParseNames(value, kShapes);
  } else if (name == "--tasks") {
    flags.tasks = ParseNumbers(value, kMinTasks, kMax);
  } else if (name == "--task_ns") {
    flags.task_ns = ParseNumbers(value, 0, kMax);
  } else if (name == "--threads") {
    // lull would take fewer than the peers, were there more threads than cores.
    flags.threads = ParseNumbers(value, 1, scheduler::Threads());
  } else if (name == "--runner") {
    flags.method.runners = ParseNames(value, kRunners);
  } else if (name == "--rounds") {
    flags.method.min_rounds = ParseNumber(value, 1, kMax);
  } else if (name == "--ms") {
    flags.method.ms_per_runner = ParseNumber(value, 0, kMax);
  } else if (name == "--worst") {
    flags.worst = ParseNumber(value, 1, kMax);
  } else if (name == "--json" && !value.empty()) {
    const char* folder = std::getenv("BUILD_WORKING_DIRECTORY");  // Set by "bazel run".
    flags.json = std::filesystem::path(folder != nullptr ? folder : "") / value;
  } else {
    throw std::invalid_argument(absl::StrCat("cannot use ", argument, "; see --help"));
  }
}

Results Measure(const Flags& flags) {
  Results results;
  for (const std::string& shape : flags.shapes) {
    for (const int tasks : flags.tasks) {
      const Dag dag = MakeDag(shape, tasks);
      const std::vector<BuildResult> builds = MeasureBuilds(shape, dag, flags.method);
      results.builds.insert(results.builds.end(), builds.begin(), builds.end());
      std::cout << Text(builds);
      for (const double task_ns : flags.task_ns) {
        if (task_ns * tasks > kMaxWorkNs) continue;
        for (const int threads : flags.threads) {
          results.cells.push_back(MeasureCell(shape, dag, task_ns, threads, flags.method));
          std::cout << Text(results.cells.back()) << std::flush;
        }
      }
    }
  }
  results.idles = MeasureIdle(std::ranges::max(flags.threads), flags.method);
  for (const IdleResult& idle : results.idles) std::cout << Text(idle);
  return results;
}

void Main(const std::vector<std::string_view>& arguments) {
  Flags flags = DefaultFlags();
  if (std::ranges::count(arguments, "--help") > 0) {
    std::cout << Usage(flags);
    return;
  }
  for (const std::string_view argument : arguments) ParseFlag(argument, flags);
  const auto write = [&](const std::string& text, std::ios::openmode mode) {
    if (!flags.json.empty() && !(std::ofstream(flags.json, mode) << text << std::flush)) {
      throw std::runtime_error("cannot write " + flags.json);
    }
  };
  write("", std::ios::app);  // Fails now, not minutes from now.

  const Results results = Measure(flags);
  const std::vector<Verdict> verdicts = Judge(results);
  std::cout << "\nTargets\n";
  for (const Verdict& verdict : verdicts) std::cout << Text(verdict, flags.worst);
  write(Json(results, verdicts), std::ios::trunc);
}

}  // namespace
}  // namespace lull::bench

int main(int argc, char** argv) {
  try {
    lull::bench::Main({argv + 1, argv + argc});
  } catch (const std::exception& error) {
    std::cerr << "scheduler: " << error.what() << "\n";
    return 1;
  }
}
