// The command line of the programs that run one workload.
#pragma once

#include <string>
#include <vector>

#include "bench/workloads.h"
#include "examples/common/flags.h"
#include "lull/lull.h"

namespace bench {

struct Choice {
  WorkloadSpec spec;
  lull::Device device;
  bool small;                         // A few steps, on little data where the size is free.
  std::vector<std::string> operands;  // Those after the workload's name.
};

// Reads "WORKLOAD OPERAND... [--device NAME] [--size full|small]", given the operands' names.
// Throws std::invalid_argument.
Choice choose(int argc, char** argv, const std::vector<std::string>& operands = {});

// The CPU unless --device names another, so that a figure means the same on every machine.
lull::Device chosen_device(const examples::Flags& flags);

}  // namespace bench
