// What the passes make of a simplified program for one device, up to where a back end takes over.
#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <vector>

#include "graph/lowering/lowering.h"
#include "kernels/ir/timetable.h"

namespace lull::graph {

struct KernelLabel {
  const char* op;  // The op's name, or "fused".
  Shape shape;
  Provenance from;
  int64_t bytes;  // What it reads and writes.
  double flops;
  int64_t elements;  // For Stats::elements_computed.
};

// The elements computed by the kernels that are not skipped.
int64_t ElementsOf(std::span<const KernelLabel> labels, const std::vector<bool>& skipped = {});

struct Schedule {
  Schedule(Program program, DeviceIndex device, bool fuse);

  // Offsets are multiples of the alignment.
  kernels::Timetable MakeTimetable(std::span<const kernels::Demand> demands,
                                   int64_t alignment) const;
  KernelLabel LabelOf(size_t task) const;
  // A line for each task.
  std::vector<std::string> Describe() const;

  PlacedProgram layout;
  std::vector<Task> tasks;
  Commit commit;
};

}  // namespace lull::graph
