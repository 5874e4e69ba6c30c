// Turning the nodes that a function records into a sub-Program, owned by one node.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "graph/modes.h"
#include "graph/node.h"

namespace lull::graph {

// Marks what this thread records while it lives, and keeps recording from computing.
class Trace {
 public:
  Trace();

  // Ends the trace, and records an op whose body computes the outputs. Its inputs are whatever the
  // body uses from outside. Returns its results.
  std::vector<Handle> Close(Op op, std::span<Node* const> outputs);

 private:
  uint32_t outer_ = modes.trace;
  uint32_t number_;
  Override<uint32_t> marking_;
  Override<bool> stay_lazy_{modes.must_stay_lazy, true};
};

}  // namespace lull::graph
