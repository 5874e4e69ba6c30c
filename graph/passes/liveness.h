// Which instructions of an expanded program are computed, and from what.
#pragma once

#include <span>
#include <vector>

#include "graph/program.h"

namespace lull::graph {

// Empty, or all zeros for want of terms.
bool IsZeros(const Program& program, Id id);
// The operands that its value is computed from.
std::span<const Id> Needs(const Program& program, Id id);
// For each instruction, whether it depends on a placeholder. Expansion has left those behind.
std::vector<bool> AbstractValues(const Program& program);

}  // namespace lull::graph
