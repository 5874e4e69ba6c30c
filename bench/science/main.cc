// Times lull's side of the scientific programs, with the memo off.
//
//   science [--once | --profile] [WORD...]
//
// For each program whose name holds one of the words, prints the name, the milliseconds of a call,
// its result, and its peak of temporaries in bytes. --once skips the timing, and --profile adds the
// time of each kernel.
#include <algorithm>
#include <chrono>
#include <cmath>
#include <iomanip>
#include <iostream>
#include <string>
#include <vector>

#include "bench/science/programs.h"
#include "lull/contexts.h"
#include "lull/inspect.h"
#include "lull/runtime.h"

namespace bench::science {
namespace {

double Call(const Program& program) {
  const lull::Step step;
  return program.run();
}

// Of at least three calls, and a quarter of a second, as in bench/peers/science.py.
double MedianMilliseconds(const Program& program) {
  std::vector<double> times;
  double total = 0;
  while (total < 250 || times.size() < 3) {
    const auto start = std::chrono::steady_clock::now();
    Call(program);
    const std::chrono::duration<double, std::milli> took = std::chrono::steady_clock::now() - start;
    times.push_back(took.count());
    total += took.count();
  }
  std::ranges::sort(times);
  return times[times.size() / 2];
}

void Main(std::vector<std::string> words) {
  const bool once = std::erase(words, "--once") > 0, profile = std::erase(words, "--profile") > 0;
  lull::Config config = lull::config();
  config.memoize = false;
  lull::configure(config);
  const lull::Defaults doubles(lull::f64);

  Programs programs;
  for (const auto add :
       {AddSamplers, AddKalmanFilter, AddGaussianProcess, AddBundleAdjustment, AddLbfgs,
        AddStencils, AddFunctions, AddMonteCarlo, AddNBodies, AddPolicy}) {
    add(programs);
  }
  for (const Program& program : programs) {
    const auto matches = [&](const std::string& word) {
      return program.name.find(word) != word.npos;
    };
    if (!words.empty() && std::ranges::none_of(words, matches)) continue;
    lull::reset_peak_memory();
    const int64_t resting = lull::memory().bytes;
    const double result = Call(program);
    const int64_t temporaries = lull::memory().peak_bytes - resting;
    const double milliseconds = once || profile ? NAN : MedianMilliseconds(program);
    std::cout << program.name << '\t' << milliseconds << '\t' << std::setprecision(17) << result
              << std::setprecision(6) << '\t' << temporaries << '\n'
              << std::flush;
    if (profile) std::cout << lull::profile([&] { Call(program); }) << '\n';
  }
}

}  // namespace
}  // namespace bench::science

int main(int argc, char** argv) { bench::science::Main({argv + 1, argv + argc}); }
