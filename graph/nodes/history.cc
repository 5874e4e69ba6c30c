#include "graph/nodes/history.h"

#include <algorithm>
#include <limits>

#include "graph/nodes/trace.h"
#include "graph/program/derivative.h"
#include "graph/program/loop.h"

namespace lull::graph {
namespace {

uint64_t release_count = 0;

bool IsSought(const Node* node, Seek seek) {
  if (seek == Seek::kVariables) return node->op == Op::kVersion;
  return seek == Seek::kDuals && node->op == Op::kIdentity && node->detail != nullptr;
}

bool IsLookup(const Node* node) { return node->op == Op::kTake && node->detail != nullptr; }

Node* Popped(std::vector<Node*>& stack) {
  Node* const top = stack.back();
  stack.pop_back();
  return top;
}

void NoteKind(const Node* node, Survey& survey) {
  if (IsDerivative(node->op)) survey.floor = std::min(survey.floor, FloorOf(node));
  survey.met_custom |= node->op == Op::kCustom;
  survey.met_collective |= node->op == Op::kCollective;
  survey.met_lookup |= IsLookup(node);
}

// A derivative on the way lowers the floor to its own. Returns false if that came too late.
bool Explore(std::span<Node* const> ys, uint64_t walk, Seek seek, Survey& survey) {
  int64_t deepest_cut = 0;
  std::vector<Node*> stack(ys.begin(), ys.end());
  // The input that would be on top of the stack stays in a register.
  for (Node* next = nullptr; next != nullptr || !stack.empty();) {
    Node* const node = next != nullptr ? std::exchange(next, nullptr) : Popped(stack);
    if (!node->tracked || std::exchange(node->walk, walk) == walk) continue;
    if (IsSought(node, seek)) survey.found.emplace_back(node);
    if (node->depth <= survey.floor) {
      deepest_cut = std::max(deepest_cut, node->depth);
      continue;
    }
    if (node->released) Fail<GradientError>(DescribeReleased(node));
    survey.met_stored |= node->claimed || node->evaluated.load(std::memory_order_relaxed);
    if (RulesOf(node->op).kind != OpKind::kElementwise) NoteKind(node, survey);
    for (Node* input : node->inputs) {
      if (!input->tracked || input->walk == walk) continue;
      if (Node* const earlier = std::exchange(next, input)) stack.push_back(earlier);
    }
  }
  return deepest_cut <= survey.floor;
}

}  // namespace

Survey SurveyHistory(std::span<Node* const> ys, std::span<Node* const> targets, Seek seek) {
  // An ancestor is always less deep, so nothing at or below the shallowest target leads to one.
  Survey survey{.floor = seek == Seek::kVariables ? 0
                         : seek == Seek::kDuals   ? kTransformDepth - 1
                                                  : std::numeric_limits<int64_t>::max(),
                .releases = release_count};
  for (const Node* target : targets) survey.floor = std::min(survey.floor, target->depth);
  uint64_t walk = 0;
  do {
    survey.found.clear();
    walk = NewWalk();
  } while (!Explore(ys, walk, seek, survey));
  for (const Node* target : targets) survey.connected.push_back(target->walk == walk);
  return survey;
}

uint64_t MarkHistory(std::span<Node* const> derivatives, int64_t floor) {
  const uint64_t walk = NewWalk();
  for (Node* node : derivatives) node->walk = walk;
  for (std::vector<Node*> stack(derivatives.begin(), derivatives.end()); !stack.empty();) {
    const Node* node = stack.back();
    stack.pop_back();
    for (Node* input : node->inputs) {
      if (input->depth > floor && !input->released && std::exchange(input->walk, walk) != walk)
        stack.push_back(input);
    }
  }
  return walk;
}

std::vector<Edge> CustomsBetween(std::span<Node* const> ys, std::span<Node* const> targets,
                                 int64_t floor) {
  std::vector<Node*> history;
  const uint64_t seen = NewWalk();
  for (std::vector<Node*> stack(ys.begin(), ys.end()); !stack.empty();) {
    Node* node = stack.back();
    stack.pop_back();
    if (node->depth <= floor || std::exchange(node->walk, seen) == seen) continue;
    history.push_back(node);
    stack.insert(stack.end(), node->inputs.begin(), node->inputs.end());
  }
  std::ranges::stable_sort(history, {}, &Node::depth);

  std::vector<Edge> customs;
  const uint64_t reached = NewWalk();
  for (Node* target : targets) target->walk = reached;
  const auto is_reached = [&](const Node* x) { return x->walk == reached; };
  // A loop comes after its body, and an earlier derivative after its rules. Each gives values to
  // their placeholders.
  for (bool again = true; std::exchange(again, false);) {
    for (Node* node : history) {
      if (is_reached(node) || std::ranges::none_of(node->inputs, is_reached)) continue;
      node->walk = reached;
      if (node->op == Op::kCustom) customs.emplace_back(node);
      if (node->op == Op::kLoop) {
        for (Node* placeholder :
             LoopOp<Node*>::Unpack(node->attribute, node->inputs).placeholders()) {
          again |= std::exchange(placeholder->walk, reached) != reached;
        }
      }
      if (!IsDerivative(node->op)) continue;
      for (const Node* rule :
           DerivativeOperands<Node*>(node->op, node->attribute, node->inputs).rules) {
        again |= std::exchange(rule->inputs[1]->walk, reached) != reached;
      }
    }
  }
  return customs;
}

HashMap<const Node*, SparseRead> SparseReads(std::span<Node* const> ys) {
  HashMap<const Node*, SparseRead> reads;
  const uint64_t walk = NewWalk();
  for (std::vector<Node*> stack(ys.begin(), ys.end()); !stack.empty();) {
    Node* node = stack.back();
    stack.pop_back();
    if (std::exchange(node->walk, walk) == walk || !node->has_history()) continue;
    if (IsLookup(node)) {
      const Node* table = node->inputs[0];
      while (table->op == Op::kGate && table->has_history()) table = table->inputs[0];
      if (table->op != Op::kVersion) {
        stack.push_back(node->inputs[0]);
      } else if (node->trace != 0 && std::get<LookupDetail>(*node->detail).in_body) {
        reads[table].in_bodies = true;
      } else {
        reads[table].takes.emplace_back(node);
      }
    } else {
      stack.insert(stack.end(), node->inputs.begin(), node->inputs.end());
    }
  }
  std::erase_if(reads, [&](const auto& entry) { return entry.first->walk == walk; });
  return reads;
}

std::string DescribeReleased(const Node* node) {
  return "the gradient reaches the result of " + Describe(node->origin) +
         ", whose history was released by an earlier backward or minimize, or when its Step "
         "closed. "
         "To cut the gradient there on purpose, use stop_gradient; to differentiate twice, set "
         "keep_history";
}

void MarkReleased(Node* node) noexcept {
  node->released = true;
  ++release_count;
}

void ReleaseHistory(Node* node) noexcept {
  MarkReleased(node);
  if (node->evaluated) DropInputs(node);
}

uint64_t ReleaseCount() { return release_count; }

}  // namespace lull::graph
