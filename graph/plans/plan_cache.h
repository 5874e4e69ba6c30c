// Plans by the exact structure of their programs. Thread-safe, and bounded: the least recently
// used go first.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>

#include "graph/plans/plan.h"
#include "graph/program/program.h"

namespace lull::graph {

// Builds the plan on a miss, under the current Config. A loop's body needs no arguments.
std::shared_ptr<const Plan> PlanFor(const Program& program,
                                    std::span<const uint64_t> arguments = {});

bool HasPlanFor(const Program& program);

// A training step has fewer from one call. A loop that takes one in each iteration is many steps.
inline constexpr int kMinRepeatedDerivatives = 4;

// Whether the program has no plan, though many have been built for its mix of ops and types.
enum class Churn : uint8_t { kNone, kWithoutBatches, kWithBatches };
Churn ChurnOf(const Program& program);

// The key of the cached plan that is most like that program, for explaining a miss.
struct NearestPlan {
  Program key;
  bool same_settings;
};
std::optional<NearestPlan> FindNearestPlan(const Program& program);

// What it counts for in a cache's bound: its instructions, and those of its bodies.
int64_t SizeWithBodies(const Program& program);

// Runs in flight keep theirs.
void ClearPlans();

}  // namespace lull::graph
