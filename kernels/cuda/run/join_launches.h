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

// Lets launches with one text share a grid, within each wave of neighbouring tasks that need
// nothing of each other: the casts of a model's weights, or an optimizer's updates. The last of
// them takes the launch and the edges. Returns what keeps the new functions loaded.
std::shared_ptr<const BoundKernel> JoinLaunches(Gpu& gpu, std::span<const Bound> kernels,
                                                UnplacedTasks group);

}  // namespace lull::kernels::cuda
