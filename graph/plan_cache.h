// Plans by the exact structure of their programs. Thread-safe, and bounded: the least recently
// used go first.
#pragma once

#include <memory>

#include "graph/plan.h"
#include "graph/program.h"

namespace lull::graph {

// Builds the plan on a miss, under the current Config.
std::shared_ptr<const Plan> PlanFor(const Program& program);

// Forgets plans and generated code. Runs in flight keep theirs.
void ClearPlans();

}  // namespace lull::graph
