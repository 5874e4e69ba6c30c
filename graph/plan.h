// The optimized, scheduled form of a Program.
#pragma once

#include <string>

#include "graph/program.h"
#include "graph/stage.h"
#include "lull/runtime.h"

namespace lull::graph {

// It runs as a stage does, over any number of devices.
using Plan = Stage;
Plan MakePlan(const Program& program, const Config& config);

// The kernels of the program's plan, one on each line.
std::string Explain(const Program& program, const Config& config);

// The same two for a program whose derivatives, vmaps and checkpoints are expanded already.
Plan PlanExpanded(const Program& program, const Config& config);
std::string ExplainExpanded(const Program& program, const Config& config);
// Such a program, if it has no loops, as a Schedule takes it.
Program Optimize(const Program& program);

}  // namespace lull::graph
