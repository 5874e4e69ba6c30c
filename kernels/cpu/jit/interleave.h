// A long formula, such as tanh, is one chain of dependent instructions. A processor looks too short
// a way ahead to overlap two iterations of it, so a loop takes several vectors in step.
#pragma once

#include <optional>
#include <vector>

#include "kernels/cpu/jit/register_allocator.h"

namespace lull::kernels::cpu {

// A loop's body for so many vectors, with its registers.
struct LoopBody {
  int vectors = 1;
  VectorCode code;
  std::vector<int> vector_of;  // For each instruction.
  Allocation allocation;
};

// The arguments are as for AllocateRegisters. Each reduction takes the vectors in order, so no bit
// changes.
LoopBody Interleave(const VectorCode& code, const std::vector<bool>& repeatable, int registers,
                    int vectors);

// With as many vectors as pay, if that is more than one.
std::optional<LoopBody> InterleaveIfFaster(const VectorCode& code,
                                           const std::vector<bool>& repeatable, int registers);

}  // namespace lull::kernels::cpu
