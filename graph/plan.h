// The optimized, scheduled form of a Program.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <thread>
#include <vector>

#include "graph/program.h"
#include "kernels/buffer.h"
#include "kernels/kernel.h"
#include "lull/runtime.h"
#include "scheduler/task_graph.h"

namespace lull::graph {

struct KernelTime {
  std::string name;
  double ms;
  std::thread::id thread;
};

// Immutable, so any number of threads may run one at once.
class Plan {
 public:
  Plan(const Program& program, const Config& config);

  struct Result {
    std::vector<kernels::Buffer> outputs;  // None if a check failed.
    std::vector<kernels::CheckFailure> failed_checks;
    int64_t kernels_run = 0;
  };
  // Allocates, runs what can fail, and only if nothing did overwrites inputs. Throws MemoryError
  // or Cancelled. `times`, if given, gets a record for each kernel.
  Result Run(std::span<const kernels::Buffer> inputs, std::span<const uint64_t> arguments,
             std::vector<KernelTime>* times) const;

 private:
  // The memory behind a slot: an offset from the start of one of a run's buffers.
  struct Place {
    Id slot;
    int32_t buffer;
    int64_t offset;
  };
  struct BoundKernel {
    kernels::Executable executable;
    int64_t scratch_offset;
    const char* name;
    Shape shape;
  };

  // A run's buffers are its inputs, then these new ones. The first of them is the arena, which
  // starts with the arguments.
  std::vector<int64_t> new_buffer_bytes_;
  std::vector<int32_t> output_buffers_, overwritten_buffers_;
  std::vector<Place> places_;
  Id slot_count_;
  std::vector<uint64_t> constants_;
  std::vector<BoundKernel> kernels_;
  int32_t first_commit_;
  scheduler::TaskGraph work_, commit_;
};

// The kernels of the program's plan, one on each line.
std::string Explain(const Program& program, const Config& config);

}  // namespace lull::graph
