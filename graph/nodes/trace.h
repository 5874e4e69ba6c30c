// What the functions that take a function share.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "graph/base/modes.h"
#include "graph/nodes/node.h"

namespace lull::graph {

// Marks what this thread records while it lives, and keeps recording from computing.
class Trace {
 public:
  Trace();

  // Later traces have higher ones.
  uint64_t number() const { return number_; }
  // What is recorded next is outside it.
  void End() const { tracing.trace = outer_; }

 private:
  uint64_t outer_ = tracing.trace;
  uint64_t number_;
  Override<uint64_t> marking_;
  Override<bool> stay_lazy_{tracing.must_stay_lazy, true};
};

// No node is this deep unless it depends on a transform's leaf, or ends a very long chain.
inline constexpr int64_t kTransformDepth = int64_t{1} << 20;

// A derivative or a vmap that is being recorded.
class Transform {
 public:
  Transform();

  bool nested() const { return nested_; }
  // For a leaf of its own. That is deeper than older nodes, so their history need not be searched.
  int64_t leaf_depth() const { return static_cast<int64_t>(trace_.number()) * kTransformDepth; }
  uint64_t number() const { return trace_.number(); }

  // Whether any of them is tracked through something that was not recorded here, other than by way
  // of those leaves.
  bool UsesOuterHistory(std::span<Node* const> nodes, std::span<Node* const> leaves = {}) const;
  bool HasDerivatives() const;

 private:
  Trace trace_;
  bool nested_ = tracing.transforms > 0;
  Override<int> open_{tracing.transforms, tracing.transforms + 1};
  int64_t derivatives_before_;
};

// A kResult of the op for each of those, with its device and its type after the new axes.
std::vector<Handle> RecordResults(Node* op, std::span<Node* const> likes,
                                  const Shape& new_axes = {});

}  // namespace lull::graph
