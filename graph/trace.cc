#include "graph/trace.h"

#include <atomic>
#include <utility>

#include "graph/capture.h"
#include "graph/child_graphs.h"
#include "graph/flush.h"
#include "graph/recorder.h"
#include "graph/settings.h"

namespace lull::graph {
namespace {

uint64_t NewTraceNumber() {
  static constinit std::atomic<uint64_t> last = 0;
  return ++last;
}

// The body starts after what has an identity of its own. The ops before that leave it to the
// gradient to pick their checkpoints. Needs GraphMutex().
void MakeThrifty(std::vector<Node*> stack, uint64_t trace) {
  for (const uint64_t walk = NewWalk(); !stack.empty();) {
    Node* node = stack.back();
    stack.pop_back();
    if (node->trace < trace || std::exchange(node->walk, walk) == walk) continue;
    if (node->depth > 0 && RulesOf(node->op).worth_keeping) node->origin.in.thrifty = true;
    stack.insert(stack.end(), node->inputs.begin(), node->inputs.end());
  }
}

}  // namespace

Trace::Trace() : number_(NewTraceNumber()), marking_(modes.trace, number_) {}

std::vector<Handle> Trace::Close(Op op, std::span<Node* const> outputs) {
  modes.trace = outer_;
  Capture capture;
  std::vector<Edge> outside;
  std::vector<Node*> inputs;
  {
    const std::lock_guard lock(GraphMutex());
    CaptureBody(outputs, number_, capture);
    for (Id id = 0; id < capture.program.size(); ++id) {
      if (capture.program.instructions[id].input == kNone) continue;
      inputs.push_back(outside.emplace_back(capture.nodes[id].node).get());
    }
    MakeThrifty(inputs, number_);
  }
  Detail body = BodyDetail{std::make_shared<Program>(std::move(capture.program)),
                           std::move(capture.arguments)};
  const Handle node = Record({.op = op, .inputs = inputs, .detail = &body, .device = kHost}, {});
  return RecordResults(node.get(), outputs);
}

Transform::Transform() : derivatives_before_(ThisThread().derivatives) {
  if (!nested_) ThisThread().history_at_risk = false;
}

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

void Transform::Settle(std::span<Node* const> results) const {
  ThreadGraphs& thread = ThisThread();
  if (modes.body == 0 && (std::exchange(thread.history_at_risk, false) || CurrentConfig().eager)) {
    Flush({.targets = results});
  } else if (!nested_ && thread.derivatives != derivatives_before_) {
    for (Node* result : results) thread.owed.emplace_back(result);
  }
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
