// Reverse mode through a loop, which is a loop that runs the other way.
#pragma once

#include <span>
#include <vector>

#include "absl/functional/function_ref.h"
#include "graph/passes/backward.h"

namespace lull::graph {

struct Cotangent {
  Value of, value;
};

// From cotangents of the loop's results to those of what it takes from outside, as far as a
// gradient is `wanted` there.
std::vector<Cotangent> PullLoop(const BackwardPass& pass, Value loop,
                                std::span<const Cotangent> results,
                                absl::FunctionRef<bool(Id)> wanted);

}  // namespace lull::graph
