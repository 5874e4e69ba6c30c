// Reverse mode, on a Program.
#pragma once

#include <span>
#include <vector>

#include "graph/passes/mapper.h"
#include "graph/value.h"

namespace lull::graph {

struct BackwardPass {
  Program& program;
  Mappers& mappers;
  Provenance request;         // That of the derivative which it is for.
  std::span<const Id> rules;  // A kRule for each kCustom on the way.
  Value bound;                // If there is one, the cotangent at each mark is clamped to it.
};

// Appends the gradient of the sum of each y times its seed, for each target.
std::vector<Id> Gradients(const BackwardPass& pass, std::span<const Id> ys,
                          std::span<const Id> seeds, std::span<const Id> targets);

}  // namespace lull::graph
