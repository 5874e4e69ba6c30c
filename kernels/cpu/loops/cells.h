// Cuts a tile at the edges of its Accesses' pieces. Within each cell an operand is one plain view,
// so the code tests no bound.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "absl/functional/function_ref.h"
#include "kernels/ir/kernel.h"

namespace lull::kernels::cpu {

// A box of a loop's points. Strides are in bytes, for each axis and then for each operand.
struct Box {
  std::byte** pointers;
  const int64_t* strides;
  const Dims& extents;
};

void ForEachCell(const std::vector<Access>& accesses, size_t operands, const Box& tile,
                 absl::FunctionRef<void(const Box&)> run);

}  // namespace lull::kernels::cpu
