// The grid of cells, as Google Benchmark's benchmarks.
#pragma once

namespace lull::bench {

// Registers these, of which the first throws if a runner skips or repeats a task or breaks an edge:
//   run/SHAPE/tasks:N/task_ns:N/threads:N/RUNNER
//   build/SHAPE/tasks:N/RUNNER
//   idle/threads:N/RUNNER
void RegisterGrid();

}  // namespace lull::bench
