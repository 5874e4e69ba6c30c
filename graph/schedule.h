// What the passes make of a simplified program for one device, up to where a back end takes over.
#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <vector>

#include "graph/passes/passes.h"
#include "kernels/timetable.h"

namespace lull::graph {

struct KernelLabel {
  const char* op;  // Or "fused".
  Shape shape;
  Provenance from;
  int64_t bytes;  // That it reads and writes.
  double flops;
  int64_t elements;  // For Stats::elements_computed.
};

// Those of the kernels that are not skipped.
int64_t ElementsOf(std::span<const KernelLabel> labels, const std::vector<bool>& skipped = {});

struct Schedule {
  Schedule(Program program, DeviceIndex device, bool fuse);

  // Offsets are multiples of the alignment.
  kernels::Timetable MakeTimetable(std::span<const kernels::Demand> demands,
                                   int64_t alignment) const;
  KernelLabel LabelOf(size_t task) const;
  // The kernels, one on each line that starts with the prefix, or as a note if the memo skips it.
  std::string Explain(const std::string& prefix, const std::vector<bool>& skipped) const;

  Layout layout;
  std::vector<Task> tasks;
  Commit commit;
};

}  // namespace lull::graph
