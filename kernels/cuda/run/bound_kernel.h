#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "kernels/cuda/codegen/compiler.h"
#include "kernels/cuda/lowering.h"
#include "kernels/ir/timetable.h"

namespace lull::kernels::cuda {

struct BoundKernel {
  std::vector<std::variant<Generated, LibraryCall>> launches;
  std::vector<Compiled> functions;  // One for each that is generated.
  std::optional<int32_t> check;
};

struct Bound {
  std::shared_ptr<const BoundKernel> kernel;  // Null for one that is left out.
  Demand demand;
};

bool CanLower(KernelKind kind);
// Compiles what it must, in parallel.
std::vector<Bound> BindKernels(Gpu& gpu, std::span<const Kernel* const> kernels, bool tf32);

}  // namespace lull::kernels::cuda
