#pragma once

#include <cstdint>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "graph/lowering/lowering.h"
#include "graph/program/footprint.h"
#include "graph/program/value.h"

namespace lull::graph {

// Instructions that one kernel computes, operands first.
using Group = absl::InlinedVector<Id, 2>;

// Groups in an order in which they can run.
std::vector<Group> Fuse(const PlacedProgram& layout, bool fuse);

// For a pass that goes through work in order, and moves some into an earlier kernel. Its results
// are then made early, so the many users of one array must not all join that.
class Hoisting {
 public:
  explicit Hoisting(const PlacedProgram& layout);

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

}  // namespace lull::graph
