#pragma once

#include <memory>
#include <span>
#include <vector>

#include "kernels/cuda/run/script.h"

namespace lull::kernels::cuda {

// The tasks of a script's work or of its commit, before they have streams.
struct UnplacedTasks {
  std::span<Script::Task> tasks;
  std::span<double> costs;
  std::vector<scheduler::Edge>& edges;
};

// Lets elementwise launches with one text share a grid, where none waits for anything, or nothing
// waits for them: the casts of a model's weights, or an optimizer's updates. One task takes the
// launch, and edges tie the others to it. Returns what keeps the new functions loaded.
std::shared_ptr<const BoundKernel> JoinLaunches(Gpu& gpu, std::span<const Bound> kernels,
                                                UnplacedTasks group);

}  // namespace lull::kernels::cuda
