// Times the `gpt` workload as one rank of a job, or alone. bench/peers/data_parallel.py prints the
// same figures.
#include <exception>
#include <iostream>
#include <string_view>

#include "bench/report.h"
#include "bench/workloads.h"
#include "lull/mpi.h"

int main(int argc, char** argv) try {
  namespace distributed = lull::distributed;
  constexpr int kUntimedSteps = 3, kTimedSteps = 11;
  distributed::init();
  bench::Workload workload = bench::gpt(argc > 1 && argv[1] == std::string_view("sharded"));
  bench::Report report;
  int i = 0;
  while (i < kUntimedSteps) report["first"].push_back(workload.step(i++));
  for (; i < kUntimedSteps + kTimedSteps; ++i)
    report["ms"].push_back(bench::milliseconds_of([&] { workload.step(i); }));
  const lull::Memory memory = lull::memory();
  workload.step = nullptr;  // It alone holds the optimizer.
  report["optimizer_bytes"] = {static_cast<double>(memory.bytes - lull::memory().bytes)};
  if (distributed::rank() == 0) bench::print_report(report);
  return 0;
} catch (const std::exception& error) {
  std::cerr << "data_parallel: " << error.what() << '\n';
  return 1;
}
