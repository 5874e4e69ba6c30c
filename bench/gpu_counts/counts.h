// Full-size workloads on the simulated GPU, which checks and counts their work and computes
// nothing.
#pragma once

#include <cstdint>
#include <string>

namespace bench {

// Of one warm step.
struct GpuCounts {
  int64_t launches;  // Our kernels and the libraries' calls, when no graph replays them.
  int64_t graph_launches, plans;
  // Each kernel's operands and results. What its launches pass on in scratch memory is left out.
  double bytes, product_bytes = 0;
  double floor_bytes, peak_bytes;
  double host_ms;  // With the simulated driver's own time.
};

// Sets the simulator up for good, so it must come before any other use of a GPU.
GpuCounts count_on_gpu(const std::string& workload);

}  // namespace bench
