// Cuts a deep model into its layers, of which equal ones share a plan. A new size then costs the
// planning of one.
#pragma once

#include <optional>

#include "graph/passes/cut.h"

namespace lull::graph {

// It takes a captured program, and so are its pieces. Empty unless most of it is layers that differ
// only in their inputs and arguments, and that lose nothing by being planned apart.
std::optional<Cut> CutAtLayers(const Program& program);

}  // namespace lull::graph
