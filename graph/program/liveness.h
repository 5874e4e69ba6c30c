// Which instructions of an expanded program are computed, and from what.
#pragma once

#include <span>
#include <vector>

#include "graph/program/program.h"

namespace lull::graph {

// Empty, or all zeros for want of terms.
bool IsZeros(const Program& program, Id id);
// The operands that its value is computed from.
std::span<const Id> Needs(const Program& program, Id id);
}  // namespace lull::graph
