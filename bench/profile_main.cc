// Prints where one workload's warm steps spend their time, by kernel.
#include <algorithm>
#include <chrono>
#include <cstdio>
#include <exception>
#include <functional>
#include <iostream>
#include <map>
#include <string>
#include <vector>

#include "bench/choice.h"
#include "bench/workloads.h"
#include "lull/lull.h"

namespace {

struct Total {
  std::string name;
  double ms = 0, count = 0;
};

void print_profile(const bench::WorkloadSpec& spec, lull::Device device) {
  const bench::Workload workload = spec.make();
  const int steps = 3 * spec.steps_per_round;
  for (int i = 0; i < spec.steps_per_round; ++i) workload.step(i);
  const auto start = std::chrono::steady_clock::now();
  const lull::Profile profile = lull::profile([&] {
    for (int i = 0; i < steps; ++i) workload.step(spec.steps_per_round + i);
  });
  const std::chrono::duration<double, std::milli> time = std::chrono::steady_clock::now() - start;

  std::map<std::string, Total> by_name;
  for (const lull::KernelRecord& kernel : profile.kernels) {
    by_name[kernel.name].ms += kernel.ms / steps;
    by_name[kernel.name].count += 1.0 / steps;
  }
  std::vector<Total> totals;
  totals.reserve(by_name.size());
  for (const auto& [name, total] : by_name) totals.push_back({name, total.ms, total.count});
  std::ranges::sort(totals, std::greater(), &Total::ms);
  std::printf("%9.4f ms  a step, with a peak of %.1f MB\n", time.count() / steps,
              static_cast<double>(lull::memory(device).peak_bytes) / 1e6);
  for (const auto& [name, ms, count] : totals) {
    std::printf("%9.4f ms  %4.0f x %s\n", ms, count, name.c_str());
  }
}

}  // namespace

int main(int argc, char** argv) try {
  const bench::Choice choice = bench::choose(argc, argv);
  const lull::Defaults on(choice.device);
  print_profile(choice.spec, choice.device);
  return 0;
} catch (const std::exception& error) {
  std::cerr << "profile: " << error.what() << '\n';
  return 1;
}
