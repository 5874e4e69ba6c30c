// Kernels and loops as words that can be compared.
#pragma once

#include <cstdint>
#include <vector>

#include "graph/lowering/lowering.h"
#include "graph/memo/units.h"

namespace lull::graph::memo {

// Adds the task to a key, and the numbers of the arguments that it reads to a list. It knows other
// tasks' values only by their place in its `reads`.
void DescribeTask(const PlacedProgram& layout, const Task& task, KernelKey& kernel_key,
                  std::vector<int32_t>& arguments);

// For an expanded program.
void DescribeProgram(const Program& program, KernelKey& kernel_key);

}  // namespace lull::graph::memo
