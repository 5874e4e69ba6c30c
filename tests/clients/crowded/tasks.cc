// Calls lull, or with an argument the scheduler alone, from the client's own TBB tasks.
#include <oneapi/tbb/parallel_for.h>
#include <oneapi/tbb/version.h>

#include <atomic>
#include <exception>
#include <iostream>
#include <vector>

#include "lull/lull.h"
#include "scheduler/task_graph.h"

namespace {

int WithTensors() {
  const lull::Tensor ones = lull::ones({400, 400});
  return mean(matmul(ones, ones)).item<int>();
}

int WithScheduler() {
  std::atomic<int> runs = 0;
  const std::vector<lull::scheduler::Edge> edges = {{0, 1}, {0, 2}};
  lull::scheduler::TaskGraph(std::vector(400, 1e5), edges).Run([&](int) { ++runs; });
  return runs;
}

}  // namespace

int main(int argc, char**) try {
  std::atomic<int> total = 0;
  tbb::parallel_for(0, 8, [&](int) { total += argc > 1 ? WithScheduler() : WithTensors(); });
  std::cout << "total " << total << " on " << TBB_runtime_version() << '\n';
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
