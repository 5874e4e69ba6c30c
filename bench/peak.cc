// Measures the multiply-add peak of the cores that this process may use, in billions of operations
// a second for each type that has instructions of its own, and prints those as JSON.
#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstdio>
#include <string_view>
#include <thread>
#include <vector>

#include "bench/cores.h"

namespace {

// Enough independent sums to hide the latency of every multiply-add unit, and few enough to stay
// in AVX2's 16 registers.
constexpr int sum_count = 12;
constexpr int iterations = 10'000'000;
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
  const char* type;
  double (*run)();
};

#ifdef __x86_64__
[[gnu::target("avx512f")]] double run_avx512() { return multiply_add<Floats16>(); }
[[gnu::target("avx2,fma")]] double run_avx2() { return multiply_add<Floats8>(); }

// A lane adds up the products of two bf16s, or of four bytes.
template <int terms>
[[gnu::target("avx512f")]] double run_dot_products() {
  const Floats16 factor = Floats16{} + 1.00775f;  // Both halves are about 1 as bf16.
  Floats16 sums[sum_count] = {};
  for (int i = 0; i < iterations; ++i) {
#pragma GCC unroll 12
    for (Floats16& sum : sums) {
      if constexpr (terms == 2) asm volatile("vdpbf16ps %1, %1, %0" : "+v"(sum) : "v"(factor));
      if constexpr (terms == 4) asm volatile("vpdpbusd %1, %1, %0" : "+v"(sum) : "v"(factor));
    }
  }
  return 2.0 * terms * 16 * sum_count * iterations;
}
#endif
double run_baseline() { return multiply_add<Floats4>(); }

std::vector<Probe> probes() {
  std::vector<Probe> all = {{"f32", run_baseline}};
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) all[0].run = run_avx2;
  if (__builtin_cpu_supports("avx512f")) all[0].run = run_avx512;
  if (__builtin_cpu_supports("avx512bf16")) all.push_back({"bf16", run_dot_products<2>});
  if (__builtin_cpu_supports("avx512vnni")) all.push_back({"i8", run_dot_products<4>});
#endif
  return all;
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
  const std::vector<int> cores = bench::usable_cores();
  std::printf("{");
  for (const Probe& probe : probes()) {
    double best = 0;
    for (int trial = 0; trial < trials; ++trial)
      best = std::max(best, measure_gflops(probe, cores));
    // The same units take half as many f64s.
    if (probe.type == std::string_view("f32")) std::printf("\"f64\": %.1f", best / 2);
    std::printf(", \"%s\": %.1f", probe.type, best);
  }
  std::printf("}\n");
}
