// Plans by the exact structure of their programs. Thread-safe, and bounded: the least recently
// used go first.
#pragma once

#include <memory>
#include <optional>

#include "graph/plan.h"
#include "graph/program.h"

namespace lull::graph {

// Builds the plan on a miss, under the current Config.
std::shared_ptr<const Plan> PlanFor(const Program& program);

bool HasPlanFor(const Program& program);
// The key of the cached plan that is most like that program, for explaining a miss.
struct NearestPlan {
  Program key;
  bool same_settings;
};
std::optional<NearestPlan> FindNearestPlan(const Program& program);

// Forgets plans and generated code. Runs in flight keep theirs.
void ClearPlans();

}  // namespace lull::graph
