// A loop under vmap: one loop for all the elements.
#pragma once

#include <cstdint>

#include "graph/program/region.h"
#include "kernels/memory/hash_map.h"

namespace lull::graph {

class Mapper;

// If the elements may stop at different times, it runs until all have. One that has stopped keeps
// its states, and repeats the work of one that has not, so that it can fail only where that does.
class BatchedLoop {
 public:
  // The mapper has mapped the loop's operands.
  BatchedLoop(Mapper& outer, Value original);

  Value loop() const { return loop_; }
  // The copy of one of the original's results.
  Value ResultFor(Value result) const;

 private:
  class Builder;

  Value loop_;
  Mapper* body_ = nullptr;
  HashMap<Id, Value> states_;  // Their placeholders, by the original's.
  Value active_;               // For each element, if they may stop at different times.
  Value counter_;              // Then the placeholder of their iterations so far.
};

}  // namespace lull::graph
