#include "imperative/transforms/rules.h"

#include <algorithm>
#include <memory>
#include <mutex>
#include <utility>

#include "graph/nodes/branch_inputs.h"
#include "graph/nodes/history.h"
#include "graph/nodes/trace.h"
#include "kernels/memory/hash_map.h"
#include "lull/gradients.h"
#include "lull/runtime.h"

namespace lull::internal {
namespace {

// All that is needed of it once the lock is gone.
struct Found {
  graph::Edge custom;
  std::vector<graph::Edge> arguments;
  graph::CustomDetail detail;
};

std::vector<Found> Find(std::span<Node* const> ys, std::span<Node* const> targets, int64_t floor) {
  const std::lock_guard lock(graph::GraphMutex());
  std::vector<Found> found;
  for (const graph::Edge& custom : graph::CustomsBetween(ys, targets, floor)) {
    found.push_back({custom,
                     std::vector<graph::Edge>(custom->inputs.begin() + 1, custom->inputs.end()),
                     std::get<graph::CustomDetail>(*custom->detail)});
  }
  return found;
}

Tensor CheckedGradient(const Tensor& gradient, const Node* argument, size_t position) {
  const auto& [shape, dtype] = argument->type;
  if (!gradient.defined() || !IsDifferentiable(dtype)) {
    return Wrap(graph::Record({.op = Op::kFill, .device = argument->device}, argument->type));
  }
  if (ShapeOf(gradient) != shape || NodeOf(gradient)->device != argument->device) {
    Fail<ShapeError>("the rule's gradient for argument ", position, " has shape ",
                     ShapeOf(gradient), " on ", gradient.device(), ", but the argument has shape ",
                     shape, " on ", graph::DeviceAt(argument->device));
  }
  return Cast(gradient, dtype);
}

// Forward mode differentiates a rule for its cotangent, which would give zero past such an op.
void CheckTransposable(const Node* rule) {
  Node* const cotangent = rule->inputs[1];
  const auto inputs_of = [](const Node* node) {
    return std::span(node->inputs).subspan(node->op == Op::kCustom ? 1 : 0);
  };
  const std::lock_guard lock(graph::GraphMutex());
  // Whether each node depends on the cotangent.
  HashMap<const Node*, bool> depends = {{cotangent, true}};
  for (std::vector<const Node*> stack(rule->inputs.begin() + 2, rule->inputs.end());
       !stack.empty();) {
    const Node* node = stack.back();
    if (node->trace < cotangent->trace) depends.try_emplace(node, false);
    if (depends.contains(node)) {
      stack.pop_back();
      continue;
    }
    for (const Node* input : inputs_of(node)) {
      if (!depends.contains(input)) stack.push_back(input);
    }
    if (stack.back() != node) continue;
    const bool does =
        std::ranges::any_of(inputs_of(node), [&](const Node* x) { return depends[x]; });
    depends[node] = does;
    const bool is_step = node->op >= Op::kSign && node->op <= Op::kRound;
    if (!does || (node->tracked && !is_step)) continue;
    throw GradientError(graph::ErrorMessage(
        rule->origin, graph::PathOf(rule->origin.in.scope),
        "forward mode needs a rule that is linear in its cotangent, and tracks it, but this one "
        "passes it through " +
            graph::Describe(node->origin)));
  }
}

Handle Trace(const Found& found) {
  Node* const custom = found.custom.get();
  const graph::Transform transform;
  const graph::Override in_body(graph::tracing.body, transform.number());
  const graph::Override on(graph::modes.device, custom->device);
  const NoGrad tracking(false);
  // Errors name the op, since the fault is its rule's.
  graph::Origin origin = custom->origin;
  origin.number = ++graph::call_count;
  const graph::Override call(graph::current_call, origin);
  if (!*found.detail.rule)
    Fail<GradientError>("it has no derivative, but one is asked for that passes through it");

  const Tensor cotangent = Wrap(graph::Record({.op = Op::kPlaceholder,
                                               .attribute = graph::Role::kCotangent,
                                               .argument = transform.number(),
                                               .tracking = graph::Tracking::kAlways,
                                               .least_depth = transform.leaf_depth()},
                                              custom->type));
  Tensors gradients;
  {
    const OutsideCall outside;
    gradients = (*found.detail.rule)(cotangent);
  }
  if (gradients.size() != found.arguments.size()) {
    Fail<GradientError>("the rule must return a gradient for each of the ", found.arguments.size(),
                        " arguments, but returned ", gradients.size());
  }
  std::vector<Node*> inputs = {custom, NodeOf(cotangent)};
  for (size_t i = 0; i < gradients.size(); ++i) {
    gradients[i] = CheckedGradient(gradients[i], found.arguments[i].get(), i);
    inputs.push_back(NodeOf(gradients[i]));
  }
  for (const graph::Edge& index : found.detail.branches) {
    graph::PinToBranch(std::span(inputs).subspan(2), index.get(), transform.number());
  }
  return graph::Record({.op = Op::kRule, .inputs = inputs, .device = graph::kHost}, {});
}

}  // namespace

Tensor WithRule(const Tensor& value, const Tensors& arguments, graph::Rule rule) {
  std::vector<Node*> inputs = NodesOf(arguments);
  Tensor plain = stop_gradient(value);
  if (graph::modes.no_grad || !IsDifferentiable(DTypeOf(value)) ||
      std::ranges::none_of(inputs, &Node::tracked)) {
    return plain;
  }
  inputs.insert(inputs.begin(), NodeOf(plain));
  // It may die under one of our locks, and what it has captured may call lull.
  graph::Detail detail =
      graph::CustomDetail{graph::DeletedOutsideCalls(new graph::Rule(std::move(rule)))};
  return Wrap(graph::Record(
      {.op = Op::kCustom, .inputs = inputs, .detail = &detail, .device = NodeOf(plain)->device}));
}

std::vector<Handle> TraceRules(std::span<Node* const> ys, std::span<Node* const> targets,
                               int64_t floor, bool transposed) {
  std::vector<Handle> rules;
  for (const Found& found : Find(ys, targets, floor)) {
    const Handle rule = rules.emplace_back(Trace(found));
    if (!transposed) continue;
    CheckTransposable(rule.get());
    const std::span<Node* const> inputs = rule->inputs;
    for (const Found& inner : Find(inputs.subspan(2), inputs.subspan(1, 1), inputs[1]->depth)) {
      rules.push_back(Trace(inner));
    }
  }
  return rules;
}

}  // namespace lull::internal
