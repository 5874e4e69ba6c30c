// Runs a captured flush, and works out which of its values a failure reaches.
#pragma once

#include <memory>
#include <vector>

#include "graph/capture.h"

namespace lull::graph {

// As in Node: a value, a failure, or both.
struct Outcome {
  kernels::Buffer value;
  std::shared_ptr<Failure> failure;
};

// An outcome for each of the program's outputs. With `all_or_nothing`, a failure that reaches a
// required node is thrown instead. If it throws, no input has been overwritten.
std::vector<Outcome> Execute(Capture& capture, bool all_or_nothing);

// Throws it, and notes that it has been reported.
[[noreturn]] void Throw(Failure& failure);

}  // namespace lull::graph
