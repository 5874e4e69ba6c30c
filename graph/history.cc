#include "graph/history.h"

#include <algorithm>
#include <limits>

namespace lull::graph {
namespace {

uint64_t release_count = 0;

[[noreturn]] void FailReleased(const Node* node) {
  Fail<GradientError>(
      "the gradient reaches the result of ", node->origin.name, " at ",
      Describe(node->origin.location),
      ", whose history was released by an earlier backward or minimize, or when its Step closed. "
      "To cut the gradient there on purpose, use stop_gradient; to differentiate twice, set "
      "keep_history");
}

// Returns false if it met a gradient that needs a lower floor, after lowering it.
bool Explore(Node* y, uint64_t walk, bool variables, Survey& survey) {
  std::vector<Node*> stack = {y};
  y->walk = walk;
  while (!stack.empty()) {
    Node* node = stack.back();
    stack.pop_back();
    if (variables && node->op == Op::kVersion && node->tracked) survey.versions.emplace_back(node);
    if (node->depth <= survey.floor) continue;
    if (node->released) FailReleased(node);
    if (node->op == Op::kGradient) {
      const int64_t floor = std::get<GradientDetail>(*node->detail).floor;
      if (floor < std::exchange(survey.floor, std::min(floor, survey.floor))) return false;
    }
    for (Node* input : node->inputs) {
      if (input->tracked && std::exchange(input->walk, walk) != walk) stack.push_back(input);
    }
  }
  return true;
}

}  // namespace

Survey SurveyHistory(Node* y, std::span<Node* const> targets, bool variables) {
  // An ancestor is always less deep, so nothing at or below the shallowest target leads to one.
  Survey survey{.floor = variables ? 0 : std::numeric_limits<int64_t>::max(),
                .releases = release_count};
  for (const Node* target : targets) survey.floor = std::min(survey.floor, target->depth);
  uint64_t walk = 0;
  do {
    survey.versions.clear();
    walk = NewWalk();
  } while (!Explore(y, walk, variables, survey));
  for (const Node* target : targets) survey.connected.push_back(target->walk == walk);
  return survey;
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
