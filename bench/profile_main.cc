// Prints where a warm round of one workload spends its time, by kernel.
#include <exception>
#include <iostream>

#include "bench/choice.h"
#include "bench/workloads.h"
#include "lull/lull.h"

int main(int argc, char** argv) try {
  const bench::Choice choice = bench::choose(argc, argv);
  const lull::Defaults on(choice.device);
  const bench::Workload workload = choice.spec.make();
  const int steps = choice.spec.steps_per_round;
  for (int i = 0; i < steps; ++i) workload.step(i);
  std::cout << lull::profile([&] {
    for (int i = steps; i < 2 * steps; ++i) workload.step(i);
  }) << "That was "
            << steps << " steps.\n";
  return 0;
} catch (const std::exception& error) {
  std::cerr << "profile: " << error.what() << '\n';
  return 1;
}
