// Reverse mode through a loop, which is a loop that runs the other way.
#pragma once

#include <span>
#include <vector>

#include "absl/functional/function_ref.h"
#include "graph/transforms/backward.h"

namespace lull::graph {

// From cotangents of the loop's results to those of what it takes from outside, as far as a
// gradient is `wanted` there. `slope_of` gives the steepest slope that a value's cotangent meets.
std::vector<Seed> PullLoop(const BackwardPass& pass, Value loop, std::span<const Seed> results,
                           absl::FunctionRef<bool(Id)> wanted,
                           absl::FunctionRef<Slope(Id)> slope_of);

}  // namespace lull::graph
