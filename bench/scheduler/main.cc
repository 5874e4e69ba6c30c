// The scheduler's benchmarks, whose method docs/scheduler.md describes.
#include <benchmark/benchmark.h>

#include <cstdlib>
#include <filesystem>
#include <iostream>
#include <string>
#include <vector>

#include "bench/scheduler/grid.h"
#include "bench/scheduler/host.h"
#include "bench/scheduler/targets.h"

namespace {

// The same flags override these, since they come later. Interleaving spreads each benchmark's
// repetitions over the whole run, so that a slow spell of the host does not fall on one runner.
std::vector<std::string> DefaultFlags() {
  return {"--benchmark_repetitions=5", "--benchmark_enable_random_interleaving=true",
          "--benchmark_min_time=0.005s", "--benchmark_display_aggregates_only=true"};
}

void PrintHelp() {
  benchmark::PrintDefaultHelp();
  std::cout << "\nTimes lull's scheduler beside a serial loop, tbb::flow::graph and Taskflow.\n"
               "--benchmark_list_tests shows the names to filter by. The defaults here:\n";
  for (const std::string& flag : DefaultFlags()) std::cout << "  " << flag << "\n";
}

}  // namespace

int main(int argc, char** argv) try {
  // Under "bazel run", a relative --benchmark_out would land among the runfiles.
  if (const char* folder = std::getenv("BUILD_WORKING_DIRECTORY")) {
    std::filesystem::current_path(folder);
  }
  std::vector<std::string> defaults = DefaultFlags();
  std::vector<char*> arguments(argv, argv + argc);
  for (std::string& flag : defaults) arguments.insert(arguments.begin() + 1, flag.data());
  int count = static_cast<int>(arguments.size());
  benchmark::Initialize(&count, arguments.data(), PrintHelp);
  if (benchmark::ReportUnrecognizedArguments(count, arguments.data())) return 1;

  benchmark::AddCustomContext("processor", lull::bench::ProcessorName());
  lull::bench::RegisterGrid();
  lull::bench::TargetReporter reporter;
  const bool matched = benchmark::RunSpecifiedBenchmarks(&reporter) > 0;
  benchmark::Shutdown();
  return matched ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << "scheduler: " << error.what() << "\n";
  return 1;
}
