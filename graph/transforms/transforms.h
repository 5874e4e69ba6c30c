// Passes that turn a captured Program into plain instructions.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "graph/program/argument_guard.h"
#include "graph/program/program.h"

namespace lull::graph {

// Replaces independent ops of one signature with one op on a stack of their operands. It comes
// before Expand, so the backward pass is batched as the forward pass is.
std::optional<Program> AutoBatch(const Program& program);

// What a check reports if it stands for several. A run without batches tells which has failed.
inline constexpr int32_t kBatchedCheck = -1;

struct Rolled {
  struct Loop {
    int32_t trips, instructions;
  };
  std::vector<Loop> loops;
  std::vector<ArgumentGuard> guards;
};
// Replaces the iterations of long host loops with kLoops, and notes what it did. It comes after
// AutoBatch, which has then taken what does not depend on a state out of the iterations.
std::optional<Program> RollLoops(const Program& program, std::span<const uint64_t> arguments,
                                 Rolled& rolled);

// Replaces each derivative and each kVmap with plain instructions, inner ones first, and each op
// that has an `expand` rule with that.
Program Expand(const Program& program);

// Replaces each op that has a body with that body.
Program InlineBodies(Program program);

}  // namespace lull::graph
