// The optimized, scheduled form of a Program.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "graph/program.h"
#include "graph/stage.h"
#include "lull/runtime.h"

namespace lull::graph {

// It runs as a stage does, over any number of devices.
using Plan = Stage;
Plan MakePlan(const Program& program, const Config& config);

// What is known of a run before it starts. A value that only the run can give is empty.
struct Foresight {
  std::vector<kernels::Buffer> inputs;
  std::optional<std::vector<uint64_t>> arguments;  // Without them, nothing is known.
  std::vector<kernels::Buffer> outputs;            // Explain adds those that the memo has.
};

// The kernels of the program's plan, one on each line, and notes for those that the memo spares.
std::string Explain(const Program& program, const Config& config, Foresight& known);

// The same two for a program whose derivatives, vmaps and checkpoints are expanded already.
Plan PlanExpanded(const Program& program, const Config& config);
std::string ExplainExpanded(const Program& program, const Config& config, Foresight& known);
// Such a program, if it has no loops, as a Schedule takes it.
Program Optimize(const Program& program);

}  // namespace lull::graph
