// Times one workload for the comparison on a GPU. bench/peers/pytorch.py prints the same figures.
#include <algorithm>
#include <cstdint>
#include <exception>
#include <iostream>
#include <stdexcept>
#include <vector>

#include "bench/choice.h"
#include "bench/report.h"
#include "bench/workloads.h"
#include "lull/lull.h"

namespace {

bench::Report measure(const bench::Choice& choice) {
  // `lstm` meets each of its plans once in a round, and a plan takes a few runs to become a graph.
  const int untimed_rounds = choice.small ? 1 : 4, timed_rounds = choice.small ? 1 : 5;
  const int steps = choice.spec.steps_per_round;
  const bench::Workload workload = choice.spec.make();
  std::vector<double> results;
  const auto run = [&](int count) {
    return bench::milliseconds_of([&] {
      for (int i = 0; i < count; ++i) {
        results.push_back(workload.step(static_cast<int>(results.size())));
      }
    });
  };

  bench::Report report = {{"first_step_ms", {run(1)}}};
  run(untimed_rounds * steps - 1);
  lull::reset_peak_memory();
  const lull::Stats before = lull::stats();
  for (int round = 0; round < timed_rounds; ++round) report["ms"].push_back(run(steps) / steps);
  const lull::Stats after = lull::stats();
  if (after.forced_flushes != before.forced_flushes) throw std::runtime_error("a flush was forced");

  const auto per_step = [&](int64_t lull::Stats::*counter) {
    return static_cast<double>(after.*counter - before.*counter) / (timed_rounds * steps);
  };
  const lull::Memory memory = lull::memory(choice.device);
  report["steps_per_round"] = {static_cast<double>(steps)};
  report["first"] = {results.begin(), results.begin() + 3};
  report["last"] = {results.back()};
  report["kernels"] = {per_step(&lull::Stats::kernels_run)};
  report["waits"] = {per_step(&lull::Stats::gpu_waits)};
  report["replays"] = {per_step(&lull::Stats::graph_replays)};
  report["plans_built"] = {per_step(&lull::Stats::plans_built)};
  report["held_bytes"] = {
      static_cast<double>(std::max(memory.peak_bytes, memory.bytes + memory.pooled_bytes))};
  return report;
}

}  // namespace

int main(int argc, char** argv) try {
  const bench::Choice choice = bench::choose(argc, argv);
  const lull::Defaults on(choice.device);
  bench::print_report(measure(choice));
  return 0;
} catch (const std::exception& error) {
  std::cerr << "timing: " << error.what() << '\n';
  return 1;
}
