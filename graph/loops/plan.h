// Plans for programs with loops.
#pragma once

#include <string>

#include "graph/plan.h"

namespace lull::graph {

// These take expanded programs. A body's plan comes from the cache, where other programs find it.
Plan PlanPieces(const Program& program, const Config& config);
Plan PlanLoop(const Program& body, const Config& config);
std::string ExplainPieces(const Program& program, const Config& config, Foresight& known);

}  // namespace lull::graph
