// Measures how fast the cores that this process may use read main memory, and prints it as JSON.
#include <sys/mman.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <cstring>
#include <thread>
#include <vector>

#include "bench/cores.h"

namespace {

constexpr size_t total_bytes = size_t{1} << 30;  // Far more than any cache holds.
constexpr int trials = 3;

using Line = std::array<uint64_t, 8>;  // Of a cache.

// Reads `streams` parts side by side. One alone leaves a core's prefetchers partly idle.
[[gnu::target_clones("avx512f", "avx2", "default")]] uint64_t read_lines(const Line* lines,
                                                                         size_t count,
                                                                         int streams) {
  // Odd, so that the streams do not compete for the same sets of a cache.
  const size_t length = (count / streams - 1) | 1;
  Line sums = {};
  for (size_t i = 0; i < length; ++i) {
    for (int stream = 0; stream < streams; ++stream) {
      for (int lane = 0; lane < 8; ++lane) sums[lane] += lines[stream * length + i][lane];
    }
  }
  uint64_t total = 0;
  for (const uint64_t sum : sums) total += sum;
  return total;
}

double measure_gigabytes_per_second(const Line* lines, int streams, const std::vector<int>& cores) {
  const size_t share = total_bytes / sizeof(Line) / cores.size();
  const auto start = std::chrono::steady_clock::now();
  std::vector<std::jthread> threads;
  threads.reserve(cores.size());
  for (size_t i = 0; i < cores.size(); ++i) {
    threads.emplace_back([&, i] {
      bench::pin_this_thread(cores[i]);
      [[maybe_unused]] const volatile uint64_t kept = read_lines(lines + i * share, share, streams);
    });
  }
  threads.clear();  // Joins them.
  const std::chrono::duration<double, std::nano> time = std::chrono::steady_clock::now() - start;
  return total_bytes / time.count();
}

}  // namespace

int main() {
  void* const memory =
      mmap(nullptr, total_bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED) {
    std::perror("bandwidth: mmap");
    return 1;
  }
  madvise(memory, total_bytes, MADV_HUGEPAGE);
  std::memset(memory, 1, total_bytes);  // Untouched pages would all be one page of zeros.

  const std::vector<int> cores = bench::usable_cores();
  double best = 0;
  for (int trial = 0; trial < trials; ++trial) {
    for (const int streams : {1, 2, 4, 8}) {
      best =
          std::max(best, measure_gigabytes_per_second(static_cast<Line*>(memory), streams, cores));
    }
  }
  std::printf("{\"cores\": %zu, \"gigabytes_per_second\": %.1f}\n", cores.size(), best);
}
