#include "graph/trace.h"

#include <array>
#include <atomic>
#include <utility>

#include "graph/capture.h"
#include "graph/recorder.h"

namespace lull::graph {
namespace {

uint32_t NewTraceNumber() {
  static constinit std::atomic<uint32_t> last = 0;
  return ++last | 1U << 31;  // Never 0.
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
  }
  Detail body = BodyDetail{std::make_shared<Program>(std::move(capture.program)),
                           std::move(capture.arguments)};
  const Handle node = Record({.op = op, .inputs = inputs, .detail = &body, .device = kHost}, {});
  std::vector<Handle> results;
  for (const Node* output : outputs) {
    results.push_back(Record({.op = Op::kResult,
                              .inputs = std::array{node.get()},
                              .attribute = std::ssize(results),
                              .tracking = output->tracked ? Tracking::kInherited : Tracking::kNever,
                              .device = output->device},
                             output->type));
  }
  return results;
}

}  // namespace lull::graph
