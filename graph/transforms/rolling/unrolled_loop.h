// Finding the iterations of a host loop among a program's instructions, whatever their order.
#pragma once

#include <cstdint>
#include <vector>

#include "absl/functional/function_ref.h"
#include "graph/program/program.h"

namespace lull::graph::rolling {

// The instructions that carry a state through the iterations, or follow from one. Each has a role,
// which is its place in the body. The rest of an iteration stays outside, where it can be batched.
struct UnrolledLoop {
  // Where a role's operand comes from.
  struct Source {
    int32_t role = kNone;  // With none, from outside the loop.
    int32_t delay = 0;     // So many iterations earlier.
    bool varies = false;   // Whether one from outside differs between iterations.
  };

  int32_t roles() const { return static_cast<int32_t>(sources.size()); }
  // Iterations count back from the last, which is 0.
  Id At(int32_t iteration, int32_t role) const {
    return members[size_t(iteration) * roles() + role];
  }

  int32_t trips = 0;
  std::vector<std::vector<Source>> sources;  // For each role, in an order in which they can run.
  std::vector<Id> members;
  // For each role, its values before the first iteration, the latest first, as far as a delay
  // reaches. One that nothing reads is kNone.
  std::vector<std::vector<Id>> firsts;
};

// Offers the loops that lie on the program's longest path, from its end, until one is taken.
// Returns whether one was. It takes linear time.
bool FindUnrolledLoop(const Program& program, absl::FunctionRef<bool(const UnrolledLoop&)> take);

}  // namespace lull::graph::rolling
