#pragma once

#include <vector>

#include "graph/program/program.h"

namespace lull::graph {

// An expanded program, with each instruction's device.
struct LocatedProgram {
  Program program;
  std::vector<DeviceIndex> devices;
};
// Drops aliases, history and dead code, and the states and items that a loop turns out not to need.
// Loops then list no outputs.
LocatedProgram PruneLoops(const Program& program);

}  // namespace lull::graph
