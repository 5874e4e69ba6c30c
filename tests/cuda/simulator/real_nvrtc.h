// Compiles kernels for a GPU, with the real NVRTC.
#pragma once

#include <string>
#include <vector>

namespace lull::simulator {

struct Compilation {
  bool succeeded;
  std::string log, ptx;
};

Compilation CompileForGpu(const std::string& source, std::vector<std::string> options,
                          int architecture);

}  // namespace lull::simulator
