#pragma once

#include <atomic>
#include <cstdint>

namespace lull::kernels::cuda {

struct Counters {
  std::atomic<int64_t> compiled = 0, waits = 0, replays = 0, fallbacks = 0;
};
inline constinit Counters counters;

}  // namespace lull::kernels::cuda
