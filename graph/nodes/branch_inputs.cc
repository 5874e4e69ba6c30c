#include "graph/nodes/branch_inputs.h"

#include <array>
#include <utility>
#include <vector>

#include "graph/base/modes.h"
#include "graph/nodes/recorder.h"
#include "graph/program/derivative.h"
#include "kernels/memory/hash_map.h"

namespace lull::graph {
namespace {

// Such an input names a node, rather than taking its value.
bool IsName(const Node* user, Node* const& input) {
  if (user->op == Op::kRule) return &input == user->inputs.data();
  if (!IsDerivative(user->op)) return false;
  const auto targets = DerivativeOperands<Node*>(user->op, user->attribute, user->inputs).targets;
  return &input >= targets.data() && &input < targets.data() + targets.size();
}

// Its rule is traced later, and then gets gates too.
void NoteBranch(Node* custom, Node* index) {
  CustomDetail detail = std::get<CustomDetail>(*custom->detail);
  detail.branches.emplace_back(index);
  custom->detail = Counted<Detail>::Make(std::move(detail));
}

void Close(std::span<Node* const> outputs, Node* index, uint64_t trace, bool checks_only) {
  const auto is_inside = [trace](const Node* node) {
    return node->trace >= trace && !node->evaluated && !node->claimed &&
           (!node->inputs.empty() || node->op == Op::kPlaceholder);
  };
  struct Way {
    Node** input;
    Edge source;
  };
  std::vector<Way> ways;
  {
    const std::lock_guard lock(GraphMutex());
    const uint64_t walk = NewWalk();
    for (std::vector<Node*> stack(outputs.begin(), outputs.end()); !stack.empty();) {
      Node* node = stack.back();
      stack.pop_back();
      if (!is_inside(node) || std::exchange(node->walk, walk) == walk) continue;
      if (!checks_only && node->depth > 0) ++node->depth;  // Room for a gate below it.
      if (!checks_only && node->op == Op::kCustom) NoteBranch(node, index);
      for (Node*& input : node->inputs) {
        stack.push_back(input);
        // An inner loop's gate needs no second one, since that loop's count gets one.
        if (checks_only ? CanFail(node->op)
                        : node->op != Op::kGate && !is_inside(input) && !IsName(node, input))
          ways.push_back({&input, Edge(input)});
      }
    }
  }
  const Override tracking(modes.no_grad, false);
  HashMap<Node*, Handle> gates;
  for (const auto& [input, source] : ways) {
    Handle& gate = gates[source.get()];
    if (!gate)
      gate = Record(
          {.op = Op::kGate, .inputs = std::array{source.get(), index}, .device = source->device});
  }
  const std::lock_guard lock(GraphMutex());
  for (const auto& [input, source] : ways) {
    Release(std::exchange(*input, Edge(gates[source.get()].get()).Detach()), kEdge);
  }
}

}  // namespace

void PinToBranch(std::span<Node* const> outputs, Node* index, uint64_t trace) {
  Close(outputs, index, trace, /*checks_only=*/false);
}

void PinChecksToLoop(std::span<Node* const> outputs, Node* index) {
  Close(outputs, index, index->trace, /*checks_only=*/true);
}

}  // namespace lull::graph
