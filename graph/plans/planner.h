// From a Program to its plan, through all the passes.
#pragma once

#include "graph/plans/plan.h"
#include "graph/program/program.h"

namespace lull::graph {

// For a captured program, or the body of a loop.
Plan MakePlan(const Program& program, const Planning& planning);

// For a program whose derivatives, vmaps and checkpoints are expanded already.
Plan PlanExpanded(const Program& program, const Planning& planning);

// Such a program, if it has no loops, as a stage takes it.
Program Optimize(const Program& program);

}  // namespace lull::graph
