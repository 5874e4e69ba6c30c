// Maps straight-line vector IR onto a processor's few registers.
#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "kernels/ir/vector_ir.h"

namespace lull::kernels::cpu {

struct MachineStep {
  enum class Kind : uint8_t {
    kCompute,  // The instruction, from `sources` into `result`, which may be one of them.
    kSpill,    // Register `result` to the stack.
    kReload,   // From a stack slot back to a register.
  };
  Kind kind;
  int32_t index;  // The number of the instruction, or of the stack slot.
  int result;
  std::array<int, 3> sources;
};

struct Allocation {
  std::vector<MachineStep> before_loop, steps;
  int stack_slots = 0;
};

// Uses registers 0 to `registers` - 1, at least four. An instruction that is `repeatable` has no
// sources, and the same value in each iteration. It runs before the loop if a register is spare;
// if not, it is put off until its value is needed, and repeated rather than spilled.
Allocation AllocateRegisters(const VectorCode& code, const std::vector<bool>& repeatable,
                             int registers);

}  // namespace lull::kernels::cpu
