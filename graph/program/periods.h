// Where a program repeats itself. Its longest path then does too.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "absl/functional/function_ref.h"
#include "graph/program/program.h"

namespace lull::graph {

// A stretch of that path, which runs from later instructions to earlier ones. Those a period apart
// look alike, which proves nothing.
struct PeriodicPath {
  std::span<const Id> ids;
  size_t period;
};

// Offers a few such stretches, from the path's end on, until one is taken. Each has at least so
// many periods, and starts at an instruction that `may_start`. Returns whether one was taken, in
// linear time.
bool FindPeriodicPath(const Program& program, int32_t least_periods,
                      absl::FunctionRef<bool(Id)> may_start,
                      absl::FunctionRef<bool(PeriodicPath)> take);

}  // namespace lull::graph
