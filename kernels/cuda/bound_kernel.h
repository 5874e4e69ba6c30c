#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "kernels/cuda/compiler.h"
#include "kernels/cuda/lowering.h"

namespace lull::kernels::cuda {

struct BoundKernel {
  std::vector<std::variant<Generated, LibraryCall>> launches;
  std::vector<Compiled> functions;  // One for each that is generated.
  std::optional<int32_t> check;
};

}  // namespace lull::kernels::cuda
