// Where a plan's values lie, and the order that its kernels keep. Every back end runs from this.
#pragma once

#include <cstdint>
#include <vector>

#include "scheduler/task_graph.h"

namespace lull::kernels {

// What the planner must know of a bound kernel.
struct Demand {
  double cost_ns = 0;
  int64_t scratch_bytes = 0;
};

// A run's buffers are its inputs, then the arena, then a new one for each further output. The arena
// starts with the arguments, and then the constants.
struct Timetable {
  // The memory behind a slot.
  struct Place {
    int32_t slot, buffer;
    int64_t offset;
  };

  // A kernel that runs only if the run gives its slot a place. Otherwise that slot is null.
  struct Optional {
    int32_t kernel, slot;
  };

  int32_t arena = 0;  // Its number among the buffers.
  int64_t arena_bytes = 0;
  std::vector<int64_t> new_output_bytes;
  std::vector<int32_t> output_buffers, overwritten_buffers;
  size_t blank_buffers = 0;  // So many of the overwritten ones held nothing.
  int32_t slot_count = 0;
  std::vector<Place> places;
  std::vector<uint64_t> constants;
  std::vector<Optional> optional;

  std::vector<int64_t> scratch_offsets;  // In the arena, for each kernel.
  // The kernels from this one on cannot fail, and may overwrite inputs. They start once all the
  // others have succeeded.
  int32_t first_commit = 0;
  // Within each of those two groups, which counts from 0, in the order of `after`.
  std::vector<scheduler::Edge> work_edges, commit_edges;
};

}  // namespace lull::kernels
