#pragma once

#include "graph/passes/cut.h"

namespace lull::graph {

// In a body, until it is localized.
inline constexpr int32_t kIndexArgument = INT32_MAX;

// Gives a piece numbers of its own for its arguments and wide attributes, and perhaps for its
// sources too. A run then copies few arguments, and equal bodies share a plan wherever they stand.
void Localize(Cut::Piece& piece, const Program& whole, bool numbers_sources);

}  // namespace lull::graph
