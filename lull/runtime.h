// Settings, counters, and control over flushes.
#pragma once

#include <cstdint>
#include <memory>

#include "lull/tensor.h"

namespace lull {

// Process-wide. Each field starts from the variable of its name: LULL_THREADS, LULL_CACHE_PLANS and
// so on. None but the last changes a result beyond rounding.
struct Config {
  int threads = 0;          // 0: all cores.
  bool fuse = true;         // Merges elementwise ops and reductions into one kernel.
  bool cache_plans = true;  // Reuses the plan of a graph with the same structure.
  bool memoize = true;      // Reuses the value of a pure expression over unchanged inputs.
  bool auto_batch = true;   // Runs independent ops of one signature as one kernel.
  bool jit = true;          // Generates machine code for fused kernels.
  bool eager = false;       // Runs each op at its call, for a debugger.
  // Bytes of buffers in use on one device, past which a read throws MemoryError. 0 or -1: no limit.
  int64_t memory_limit = 0;
  // Pending nodes of one thread, past which recording computes them. 0: 4,000,000 with history, and
  // about 24 MB of others; -1: recording never computes, whatever memory the nodes keep alive.
  int64_t pending_limit = 0;
  // Lets a GPU round the operands of f32 matmuls and convolutions to 10 bits of mantissa.
  bool tf32 = false;
  int debug = 0;  // 1: as if every thread were under DebugMode. 2: with infinities.
  // Bytes that the memo may hold. 0: a sixteenth of memory, or a quarter of memory_limit if that is
  // less; -1: no limit.
  int64_t memo_limit = 0;
  DType default_dtype = f32;  // Of new floats on every thread, outside Defaults.
  bool roll_loops = true;     // Runs a long host loop as a scan.
  bool match_repeats = true;  // Reuses the capture of a flush whose graph is an earlier one's.
};
Config config();
// Throws ValueError for a value out of range, and then changes nothing.
void configure(const Config& config);

// Totals since the process began. Subtract two readings to count a piece of code.
struct Stats {
  int64_t nodes_recorded;
  int64_t flushes;           // Those that had something to compute.
  int64_t forced_flushes;    // Those that recording started, to bound what is pending.
  int64_t kernels_run;       // A fused kernel counts once.
  int64_t kernels_compiled;  // Loops for which machine code was generated.
  int64_t plans_built;
  int64_t plan_hits;
  int64_t memo_hits;           // Kernels and loops whose results came from the memo.
  int64_t system_allocations;  // Buffers that the pool had to take from the system.
  int64_t gpu_waits;           // Times that the host stopped for a GPU.
  int64_t graph_replays;       // Plans that ran as one CUDA graph.
  int64_t elements_computed;   // That ops have written or reduced, in memory or in registers.
  int64_t gpu_fallbacks;  // Products that no GPU library took, and plans that could not be a graph.
  int64_t repeats;        // Flushes that matched an earlier one, and so looked for no plan.
};
Stats stats();

struct Memory {
  int64_t tensors;       // Nodes that a Tensor or Variable holds.
  int64_t nodes;         // Those, and the nodes that they depend on.
  int64_t buffers;       // In use.
  int64_t bytes;         // Of the buffers in use.
  int64_t peak_bytes;    // The most since reset_peak_memory, temporaries included.
  int64_t pooled_bytes;  // Free, and kept for reuse.
  // In the memo. A buffer that only it holds is not in use, but it counts in the peak.
  int64_t memo_bytes;
};
// Added up over all devices, or with the buffers of one.
Memory memory();
Memory memory(Device device);
void reset_peak_memory();
// Gives the pooled buffers back to the system.
void release_pool();
// Drops cached plans, generated code, the memo, and pooled buffers and nodes. No value is lost.
void clear_caches();

// Makes the flush that is running, or else the next one, stop between kernels and throw Cancelled.
// Any thread or a signal handler may call it. A flush that has begun to commit its writes finishes.
void request_cancel() noexcept;
// Takes back a request that no flush has met, and returns whether there was one.
bool withdraw_cancel() noexcept;

// The results of eval_async.
class Future {
 public:
  // Whether get would not wait.
  bool ready() const;
  // Waits, and throws what eval would.
  Tensors get(Location = Location::current()) const;

 private:
  friend Future eval_async(const Tensors& tensors, Location location);

  struct State;
  std::shared_ptr<const State> state_;
};
// Starts one flush for all of them on another thread, so that this one can record the next step.
// It first waits for any earlier one that they depend on. So does any read.
Future eval_async(const Tensors& tensors, Location location = Location::current());

}  // namespace lull
