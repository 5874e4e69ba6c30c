#include "graph/nodes/trace.h"

#include <atomic>
#include <utility>

#include "graph/nodes/child_graphs.h"
#include "graph/nodes/recorder.h"

namespace lull::graph {
namespace {

uint64_t NewTraceNumber() {
  static constinit std::atomic<uint64_t> last = 0;
  return ++last;
}

}  // namespace

Trace::Trace() : number_(NewTraceNumber()), marking_(tracing.trace, number_) {}

Transform::Transform() : derivatives_before_(ThisThread().derivatives) {
  if (!nested_) ThisThread().history_at_risk = false;
}

bool Transform::HasDerivatives() const { return ThisThread().derivatives != derivatives_before_; }

bool Transform::UsesOuterHistory(std::span<Node* const> nodes,
                                 std::span<Node* const> leaves) const {
  const std::lock_guard lock(GraphMutex());
  const uint64_t walk = NewWalk();
  for (Node* leaf : leaves) leaf->walk = walk;
  for (std::vector<Node*> stack(nodes.begin(), nodes.end()); !stack.empty();) {
    Node* node = stack.back();
    stack.pop_back();
    if (!node->tracked || std::exchange(node->walk, walk) == walk) continue;
    if (node->trace < number() || node->op == Op::kVersion || node->released) return true;
    if (node->depth > 0) stack.insert(stack.end(), node->inputs.begin(), node->inputs.end());
  }
  return false;
}

std::vector<Handle> RecordResults(Node* op, std::span<Node* const> likes, const Shape& new_axes) {
  std::vector<Handle> results;
  results.reserve(likes.size());
  for (const Node* like : likes) {
    const Type type{Joined(new_axes, like->type.shape), like->type.dtype};
    CheckShape(type.shape);
    // A derivative may depend on more than what it is of.
    const bool inherits = like->tracked || IsDerivative(op->op);
    results.push_back(Record({.op = Op::kResult,
                              .inputs = {&op, 1},
                              .attribute = Number{std::ssize(results)},
                              .tracking = inherits ? Tracking::kInherited : Tracking::kNever,
                              .device = like->device},
                             type));
  }
  return results;
}

}  // namespace lull::graph
