// Compiles a kernel's own source for the host, when it first runs.
#pragma once

#include <cstdint>
#include <string>

#include "tests/cuda/simulator/block.h"

namespace lull::simulator {

struct HostKernel {
  std::string name, source;
  const Code* code = nullptr;
  bool optimized = false;
  int64_t runs = 0, blocks = 0;
};

// Notes a launch, so that one compile can take all the kernels that are about to run.
void Expect(HostKernel& kernel, int64_t blocks);
const Code& CodeOf(HostKernel& kernel);

}  // namespace lull::simulator
