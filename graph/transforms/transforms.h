// Passes that turn a captured Program into plain instructions.
#pragma once

#include <cstdint>
#include <optional>

#include "graph/program/program.h"

namespace lull::graph {

// Replaces independent ops of one signature with one op on a stack of their operands. It comes
// before Expand, so the backward pass is batched as the forward pass is.
std::optional<Program> AutoBatch(const Program& program);

// What a check reports if it stands for several. A run without batches tells which has failed.
inline constexpr int32_t kBatchedCheck = -1;

// Replaces each derivative and each kVmap with plain instructions, inner ones first, and each op
// that has an `expand` rule with that.
Program Expand(const Program& program);

// Replaces each op that has a body with that body.
Program InlineBodies(Program program);

}  // namespace lull::graph
