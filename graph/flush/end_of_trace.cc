#include "graph/flush/end_of_trace.h"

#include <algorithm>
#include <memory>
#include <mutex>
#include <utility>

#include "graph/base/settings.h"
#include "graph/flush/capture.h"
#include "graph/flush/flush.h"
#include "graph/nodes/child_graphs.h"
#include "graph/nodes/recorder.h"

namespace lull::graph {
namespace {

// What has an identity of its own stays outside: state, an error's site, a rule, and whatever
// could be a gradient's target. So does all that a transform records, under its own trace.
bool BelongsToCheckpoint(const Node* node, uint64_t trace, std::span<Node* const> outputs) {
  return node->trace == trace && !node->evaluated && !node->claimed && !node->released &&
         node->step == ThisThread().step &&
         (node->detail == nullptr || node->op == Op::kCheckpoint || NumbersOf(node) != nullptr ||
          RulesOf(node->op).attribute.is_wide) &&
         node->op != Op::kPlaceholder && node->op != Op::kInput && node->op != Op::kCollective &&
         node->origin.in.debug == DebugLevel::kOff && node->tracked == (node->depth > 0) &&
         (!node->is_held() || std::ranges::count(outputs, node) > 0);
}

// The body starts after what has an identity of its own. The ops before that leave it to the
// gradient to pick their checkpoints. Needs GraphMutex().
void MarkAutoCheckpoint(std::vector<Node*> stack, uint64_t trace) {
  for (const uint64_t walk = NewWalk(); !stack.empty();) {
    Node* node = stack.back();
    stack.pop_back();
    if (node->trace < trace || std::exchange(node->walk, walk) == walk) continue;
    if (node->depth > 0 && RulesOf(node->op).worth_keeping) node->origin.in.auto_checkpoint = true;
    stack.insert(stack.end(), node->inputs.begin(), node->inputs.end());
  }
}

}  // namespace

std::vector<Handle> CloseTrace(Trace& trace, Op op, std::span<Node* const> outputs) {
  trace.End();
  Capture capture;
  std::vector<Edge> outside;
  std::vector<Node*> inputs;
  {
    const std::lock_guard lock(GraphMutex());
    const auto belongs = [&](const Node* node) {
      return BelongsToCheckpoint(node, trace.number(), outputs);
    };
    CaptureBody(outputs, belongs, capture);
    for (Id id = 0; id < capture.program.size(); ++id) {
      if (capture.program.instructions[id].input == kNone) continue;
      inputs.push_back(outside.emplace_back(capture.nodes[id].node).get());
    }
    MarkAutoCheckpoint(inputs, trace.number());
  }
  Detail body = BodyDetail{std::make_shared<Program>(std::move(capture.program)),
                           std::move(capture.arguments)};
  const Handle node = Record({.op = op, .inputs = inputs, .detail = &body, .device = kHost}, {});
  return RecordResults(node.get(), outputs);
}

void SettleDerivatives(const Transform& transform, std::span<Node* const> results) {
  ThreadGraphs& thread = ThisThread();
  if (tracing.body == 0 &&
      (std::exchange(thread.history_at_risk, false) || CurrentConfig().eager)) {
    Flush({.targets = results});
  } else if (!transform.nested() && transform.HasDerivatives()) {
    for (Node* result : results) thread.pending_derivatives.emplace_back(result);
  }
}

}  // namespace lull::graph
