// Measures the f32 multiply-add peak of the cores that this process may use, and prints it as JSON.
#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstdio>
#include <thread>
#include <vector>

#include "bench/cores.h"

namespace {

// Enough independent sums to hide the latency of every multiply-add unit, and few enough to stay
// in AVX2's 16 registers.
constexpr int sum_count = 12;
constexpr int iterations = 20'000'000;
constexpr int trials = 10;

using Floats4 [[gnu::vector_size(16)]] = float;
using Floats8 [[gnu::vector_size(32)]] = float;
using Floats16 [[gnu::vector_size(64)]] = float;

// Inlined, so that it is compiled for its caller's instruction set. Returns the flops done.
template <class Vector>
[[gnu::always_inline]] inline double multiply_add() {
  constexpr int lanes = sizeof(Vector) / sizeof(float);
  volatile float opaque = 0.5f;  // Keeps the compiler from folding or dropping the loop.
  const Vector half = Vector{} + opaque;
  Vector sums[sum_count];
  for (Vector& sum : sums) sum = Vector{} + opaque;
  for (int i = 0; i < iterations; ++i) {
#pragma GCC unroll 12
    for (Vector& sum : sums) sum = sum * half + half;
  }
  for (const Vector& sum : sums) {
    for (int lane = 0; lane < lanes; ++lane) opaque = sum[lane];
  }
  return 2.0 * lanes * sum_count * iterations;
}

struct Probe {
  const char* isa;
  double (*run)();
};

#ifdef __x86_64__
[[gnu::target("avx512f")]] double run_avx512() { return multiply_add<Floats16>(); }
[[gnu::target("avx2,fma")]] double run_avx2() { return multiply_add<Floats8>(); }
#endif
double run_baseline() { return multiply_add<Floats4>(); }

Probe widest_probe() {
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx512f")) return {"AVX-512", run_avx512};
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) return {"AVX2", run_avx2};
#endif
  return {"128-bit vectors", run_baseline};
}

double measure_gflops(const Probe& probe, const std::vector<int>& cores) {
  const auto start = std::chrono::steady_clock::now();
  std::atomic<double> flops = 0;
  std::vector<std::jthread> threads;
  threads.reserve(cores.size());
  for (const int core : cores) {
    threads.emplace_back([&, core] {
      bench::pin_this_thread(core);
      flops += probe.run();
    });
  }
  threads.clear();  // Joins them.
  const std::chrono::duration<double, std::nano> time = std::chrono::steady_clock::now() - start;
  return flops / time.count();
}

}  // namespace

int main() {
  const Probe probe = widest_probe();
  const std::vector<int> cores = bench::usable_cores();
  double best = 0;
  for (int trial = 0; trial < trials; ++trial) best = std::max(best, measure_gflops(probe, cores));
  std::printf("{\"isa\": \"%s\", \"cores\": %zu, \"gflops\": %.1f}\n", probe.isa, cores.size(),
              best);
}
