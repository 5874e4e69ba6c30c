#pragma once

#include <cstdint>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "graph/footprint.h"
#include "graph/passes/passes.h"
#include "graph/value.h"

namespace lull::graph {

// Instructions that one kernel computes, operands first.
using Group = absl::InlinedVector<Id, 2>;

// Groups in an order in which they can run.
std::vector<Group> Fuse(const Layout& layout, bool fuse);

// For a pass that goes through work in order, and moves some into an earlier kernel. Its results
// are then made early, so the many users of one array must not all join that.
class Hoisting {
 public:
  explicit Hoisting(const Layout& layout);

  bool Allows(size_t kernel, std::span<const Id> results) const;
  // Where the work went: into an earlier kernel, or the next.
  void Note(size_t kernel, std::span<const Id> results);

 private:
  int64_t BytesOf(std::span<const Id> results) const;

  const Program& program_;
  std::vector<bool> is_output_;  // Empty if no order can matter.
  Distances distances_;          // Over all the work so far.
  size_t count_ = 0;
  std::vector<size_t> starts_;  // Each kernel's place in that.
};

// Whether it is an elementwise op or a reduction.
bool RunsInLoop(const Program& program, Id id);
// The shape that such an op's loop runs over.
const Shape& DomainOf(const Program& program, Id id);
// Whether the user could take the operand from a register of the same loop.
bool ReadsInStep(const Program& program, Id user, Id operand);

// Of an elementwise op, in vector instructions.
int CostOf(Value y);

// For each instruction, one that stands for all those that could share a loop with it. A loop over
// fewer elements than that does not count.
std::vector<Id> LoopLeaders(const Program& program, int64_t min_size = 0);

}  // namespace lull::graph
