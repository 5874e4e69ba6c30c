// Which instructions run as one batch.
#pragma once

#include <cstdint>
#include <vector>

#include "graph/transforms/batching/traits.h"

namespace lull::graph::batching {

struct Group {
  std::vector<Id> members;  // Two or more, of one signature. None depends on another.
  // Whether it is computed as a batch in any case. Otherwise its members are views of single
  // values, and stay so for users that are not batches.
  bool is_stacked;
};

// The groups form no cycle.
struct Groups {
  struct Seat {
    int32_t group = kNone, row = 0;
  };
  std::vector<Group> all;
  std::vector<Seat> seats;  // For each instruction.
};

Groups FindGroups(const Program& program, const Traits& traits);

}  // namespace lull::graph::batching
