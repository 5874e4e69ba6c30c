// Branches that nest deeply, as a sequence of branches that do not.
#pragma once

#include <optional>

#include "graph/program/program.h"

namespace lull::graph {

// Each level of nesting is planned as a whole, and a gradient computes it again for each level
// around it. So `if (p) { a; if (q) b; c }` becomes `if (p) a; if (q) b; if (p) c`, where q is
// false unless `a` has run. It gives nothing if no branches nest deeply.
std::optional<Program> FlattenBranches(const Program& program);

}  // namespace lull::graph
