// A strict stand-in for NVIDIA's driver and libraries, which lull opens in their place when
// LULL_CUDA_PATH names this folder. It computes, but only when a wait needs the result, and in an
// order that punishes a missing dependency. A broken rule ends the process.
//
// LULL_SIMULATOR_SEED=N changes the orders; an odd and an even seed run each block's warps in
// opposite ones. LULL_SIMULATOR_CACHE names the folder for compiled kernels.
#pragma once

#include <atomic>
#include <cstdint>
#include <string>
#include <vector>

namespace lull::simulator {

// Each starts from the variable of its name, such as LULL_SIMULATOR_DEVICES, if that is set.
struct Settings {
  std::atomic<int64_t> devices = 2;
  std::atomic<int64_t> capacity = int64_t{4} << 30;  // Of each device, in bytes.
  std::atomic<int64_t> architecture = 90;
  std::atomic<int64_t> driver_version = 13000;
  std::atomic<int64_t> init_error = 0;          // What cuInit returns.
  std::atomic<int64_t> empty_heuristics = 0;    // Whether cuBLASLt and cuDNN offer nothing.
  std::atomic<int64_t> relu_drops_nan = 0;      // In cuBLASLt's epilogue.
  std::atomic<int64_t> old_cudnns = 0;          // So many that are asked their version say 9.10.
  std::atomic<int64_t> cudnn_plan_status = 0;   // If not 0, what each of its plans fails with.
  std::atomic<int64_t> named_engine_calls = 0;  // Counts those that no heuristic chose.
  // Whether the next work that runs ruins its context, as an illegal address does.
  std::atomic<int64_t> fault = 0;
  // If not, work is only checked and counted, and takes no memory. Every value then reads as 0.
  std::atomic<int64_t> computes = 1;
};

// Calls that succeeded. What a graph records or replays counts as no launch or call of its own.
struct Counters {
  int64_t kernel_launches = 0, graph_launches = 0, copies = 0;
  int64_t cublas_calls = 0, cudnn_calls = 0;
  int64_t staged_copies = 0;  // Between GPUs without peer access, which go through the host.
  int64_t waits = 0;          // Calls that block, whether or not work was left.
  int64_t allocations = 0, frees = 0, pinned_allocations = 0;
  int64_t streams_used = 0;  // Those that have had a kernel or a library's call.
  int64_t unfinished = 0;    // Launches, calls and copies that have yet to run.
};

Settings& GetSettings();
Counters GetCounters();
// The images of all the modules that have been loaded. See image.h.
std::vector<std::string> LoadedImages();

}  // namespace lull::simulator
