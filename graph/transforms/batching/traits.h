// What automatic batching must know of each instruction before it can group them.
#pragma once

#include <cstdint>
#include <vector>

#include "graph/program/program.h"

namespace lull::graph::batching {

// Copying an operand of this size takes about as long as planning and starting a kernel.
inline constexpr int64_t kSmallBytes = 4 << 10;

// Whether a gradient may clip its cotangent. All of that must then pass through one value.
inline bool IsMarked(const Instruction& x) { return x.from.debug != DebugLevel::kOff; }

enum class Kind : uint8_t {
  kView,    // Runs no kernel.
  kLoop,    // Can share a loop with its operands.
  kKernel,  // Has a kernel of its own.
};

struct Signature {
  Id first;  // The first instruction that has it.
  int32_t count;
  Kind kind;
  bool repays_copies;  // Whether a batch is worth gathering its operands.
};

struct Traits {
  // For each instruction, the first that is the same view or cast of the same input. A model may
  // transpose its weight at each use, and those are still one weight.
  std::vector<Id> same;
  bool has_repeats = false;  // Whether any is not itself.

  // For each instruction: its number below, or kNone if it cannot be part of a batch.
  std::vector<int32_t> signature;
  std::vector<Signature> signatures;

  // For each instruction, the most kernels on a path from it to an output.
  std::vector<int32_t> height;
  // With stretches: the bytes that a derivative passes through, and all the others.
  int64_t history_bytes = 0, passing_bytes = 0;
};

// The program is cut into stretches that each make about that many bytes, other than history, and
// no signature spans two. With 0 it is not cut.
Traits FindTraits(const Program& program, int64_t stretch_bytes);

}  // namespace lull::graph::batching
