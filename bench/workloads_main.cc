// Times lull's workloads with Google Benchmark. NAME/cold is the first round of steps, planning and
// compiling included, and each repetition of NAME/warm is one later round. Besides that
// library's flags it takes --device, which is cpu by default.
#include <benchmark/benchmark.h>

#include <exception>
#include <iostream>
#include <memory>
#include <string>
#include <vector>

#include "bench/choice.h"
#include "bench/workloads.h"
#include "examples/common/flags.h"
#include "lull/lull.h"

namespace {

// One workload's rounds, each of which goes on from the step where the last one stopped.
class Rounds {
 public:
  explicit Rounds(const bench::WorkloadSpec& spec) : spec_(spec) {}

  void run_one(benchmark::State& state) {
    // Made on first use, so that a workload that is filtered out costs nothing.
    if (!workload_.step) workload_ = spec_.make();
    const int first_step = next_step_;
    std::vector<float> results;
    results.reserve(spec_.steps_per_round);

    const lull::Stats before = lull::stats();
    for ([[maybe_unused]] auto _ : state) results.push_back(workload_.step(next_step_++));
    const lull::Stats after = lull::stats();

    if (after.forced_flushes != before.forced_flushes) state.SkipWithError("a flush was forced");
    state.counters["kernels"] =
        benchmark::Counter(static_cast<double>(after.kernels_run - before.kernels_run),
                           benchmark::Counter::kAvgIterations);
    if (first_step == 0) {
      for (int i = 0; i < 3; ++i) state.counters["result" + std::to_string(i)] = results.at(i);
    }
  }

 private:
  bench::WorkloadSpec spec_;
  bench::Workload workload_;
  int next_step_ = 0;
};

void register_workload(const std::string& name, const bench::WorkloadSpec& spec) {
  const auto add = [&, rounds = std::make_shared<Rounds>(spec)](const char* suffix) {
    return benchmark::RegisterBenchmark(
               name + suffix, [rounds](benchmark::State& state) { rounds->run_one(state); })
        ->Iterations(spec.steps_per_round)
        ->UseRealTime()
        ->Unit(benchmark::kMillisecond);
  };
  add("/cold")->Repetitions(1);
  add("/warm")->DisplayAggregatesOnly();
}

}  // namespace

int main(int argc, char** argv) try {
  // A default, which the same flag overrides when it comes later.
  std::string warm_rounds = "--benchmark_repetitions=5";
  std::vector<char*> arguments(argv, argv + argc);
  arguments.insert(arguments.begin() + 1, warm_rounds.data());
  int count = argc + 1;
  benchmark::Initialize(&count, arguments.data());
  examples::Flags flags("workloads", "Times the workloads.");
  if (!flags.parse(count, arguments.data())) return 0;
  const lull::Defaults on(bench::chosen_device(flags));

  for (const auto& [name, spec] : bench::workloads()) register_workload(name, spec);
  const bool matched = benchmark::RunSpecifiedBenchmarks() > 0;
  benchmark::ClearRegisteredBenchmarks();
  benchmark::Shutdown();
  return matched ? 0 : 2;
} catch (const std::exception& error) {
  std::cerr << "workloads: " << error.what() << '\n';
  return 1;
}
