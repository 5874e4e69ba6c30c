// Cuts a program at its transfers, into parts that each run on one device.
#pragma once

#include <cstdint>
#include <vector>

#include "graph/program/program.h"

namespace lull::graph {

// Values are numbered: first the program's inputs, then what parts compute and transfers copy.
struct DeviceSplit {
  struct Part {
    DeviceIndex device;
    Program program;
    std::vector<int32_t> inputs, outputs;
  };
  struct Transfer {
    int32_t from, to;
    DeviceIndex device;
  };

  int32_t value_count = 0;
  // In the order in which to start them. Only the last overwrites inputs, once all else is done.
  std::vector<Part> parts;
  std::vector<Transfer> transfers;  // Each after any that it copies from.
  std::vector<int32_t> outputs;
};

// Whether there is anything to cut, or to run elsewhere than on the CPU.
bool UsesGpu(const Program& program);
// The program must be simplified.
DeviceSplit SplitDevices(const Program& program);

}  // namespace lull::graph
