#include "lull/gradients.h"

#include <algorithm>
#include <array>
#include <mutex>
#include <optional>
#include <span>
#include <vector>

#include "graph/flush/end_of_trace.h"
#include "imperative/core/record.h"
#include "imperative/ops/sparse.h"
#include "imperative/transforms/derivative_request.h"
#include "lull/runtime.h"

namespace lull {

using namespace internal;
using graph::Seek;

namespace {

std::string Describe(const Input& x, size_t position) {
  const bool named = x.variable() != nullptr && !x.variable()->name().empty();
  return graph::Text("target ", position, " (", named ? x.variable()->name() + ", " : "",
                     DTypeOf(x), " ", ShapeOf(x), ")");
}

Seeds SeedOf(const DerivativeRequest& request, const Tensor& seed, int extra_axes) {
  if (seed.defined()) return Seeds::For(request.ys(), {&seed, 1}, extra_axes, "seed");
  if (extra_axes != 0) Fail<ValueError>("extra_axes is ", extra_axes, ", but there is no seed");
  return {};
}

// An empty group of targets stands still.
Tensor Tangent(DerivativeRequest& request, DerivativeRequest::Groups groups,
               const Tensors& directions, int extra_axes) {
  std::vector<Node*> targets;
  Tensors given;
  for (size_t i = 0; i < groups.size(); ++i) {
    targets.insert(targets.end(), groups[i].begin(), groups[i].end());
    given.resize(targets.size(), directions[i]);
  }
  const Tensors tangents =
      request.Tangents(targets, Seeds::For(targets, given, extra_axes, "direction"));
  graph::SettleDerivatives(request.transform(), NodesOf(tangents));
  return tangents[0];
}

Tensors Gradients(const Input& y, std::span<const Input> xs, const GradientOptions& options) {
  const Call call("gradients", y);
  std::vector<Node*> nodes;
  for (const Input& x : xs) {
    // matmul and parts go straight to the entries, so its gradient would miss their share.
    if (SparseOf(NodeOf(x)) != nullptr) {
      Fail<GradientError>(Describe(x, nodes.size()),
                          " is sparse. Pass the values that it was made from");
    }
    if (!IsDifferentiable(DTypeOf(x))) {
      Fail<GradientError>(Describe(x, nodes.size()),
                          " is not a float, and so has no gradient, even through watch");
    }
    if (!NodeOf(x)->tracked) {
      Fail<GradientError>(Describe(x, nodes.size()),
                          " is not tracked. Use a trainable variable, or compute y from watch(x) "
                          "and pass that");
    }
    nodes.push_back(NodeOf(x));
  }
  const bool has_variable = std::ranges::any_of(xs, &Input::variable);
  DerivativeRequest request({&y.tensor(), 1}, nodes,
                            has_variable ? Seek::kVariables : Seek::kNothing);
  const Seeds seeds = SeedOf(request, options.seed, options.extra_axes);

  std::vector<std::span<Node* const>> groups;
  for (size_t i = 0; i < xs.size(); ++i) {
    groups.push_back(xs[i].variable() != nullptr
                         ? request.VersionsOf(StateOf(*xs[i].variable()))
                         : std::span(&nodes[i], request.survey().connected[i] ? 1 : 0));
    if (groups[i].empty() && options.unconnected == Unconnected::error) {
      FailUnreached("y does not depend on " + Describe(xs[i], i) +
                    ", and GradientOptions::unconnected is error");
    }
  }
  Tensors results = request.Gradients(groups, seeds, options.clip);
  for (size_t i = 0; i < xs.size(); ++i) {
    VariableState* variable = xs[i].variable() != nullptr ? &StateOf(*xs[i].variable()) : nullptr;
    if (variable != nullptr && variable->WrittenHereSince(groups[i]))
      variable->NoteStaleGradient(NodeOf(results[i]));
  }
  if (!request.transform().nested()) request.Run(results, /*release_history=*/false);
  for (size_t i = 0; i < xs.size(); ++i) {
    if (groups[i].empty() && options.unconnected == Unconnected::zeros)
      results[i] = ZerosFor(nodes[i], seeds.extra);
  }
  if (request.transform().nested()) {
    Tensors defined = results;
    std::erase_if(defined, [](const Tensor& result) { return !result.defined(); });
    graph::SettleDerivatives(request.transform(), NodesOf(defined));
  }
  return results;
}

}  // namespace

Tensor watch(Input x) {
  const Call call("watch", x);
  if (!IsDifferentiable(DTypeOf(x)))
    Fail<ShapeError>("only a float has a gradient, but the type is ", DTypeOf(x));
  return Wrap(graph::Record({.op = Op::kIdentity,
                             .inputs = std::array{NodeOf(x)},
                             .attribute = graph::Alias{.is_watched = true},
                             .tracking = graph::Tracking::kAlways}));
}

Tensor stop_gradient(Input x) {
  const Call call("stop_gradient", x);
  return Detach(x.tensor());
}

Tensor gradient(Input y, Input x, const GradientOptions& options) {
  const Call call("gradient", y);
  return Gradients(y, {&x, 1}, options)[0];
}

Tensors gradients(Input y, std::initializer_list<Input> xs, const GradientOptions& options) {
  return Gradients(y, xs, options);
}

Tensors gradients(Input y, const Tensors& xs, const GradientOptions& options) {
  return Gradients(y, std::vector<Input>(xs.begin(), xs.end()), options);
}

Tensors gradients(Input y, const Variables& xs, const GradientOptions& options) {
  return Gradients(y, std::vector<Input>(xs.begin(), xs.end()), options);
}

void backward(Input loss, const BackwardOptions& options) {
  const Call call("backward", loss);
  const NoGrad no_grad;
  DerivativeRequest request({&loss.tensor(), 1}, {}, Seek::kVariables);
  const auto& variables = request.variables();
  if (variables.empty()) FailUnreached("the loss depends on no variable");
  std::vector<std::span<Node* const>> groups;
  groups.reserve(variables.size());
  std::vector<bool> stale;
  for (const auto& variable : variables) {
    groups.push_back(request.VersionsOf(*variable));
    stale.push_back(variable->WrittenHereSince(groups.back()));
  }
  const Tensors grads = request.Gradients(groups, SeedOf(request, options.seed, 0), options.clip);
  bool may_yet_fail = request.Run(grads, !options.keep_history) != nullptr;
  // A sparse gradient has no one node that could fall back on the old one, so it waits for a GPU.
  if (may_yet_fail && std::ranges::any_of(NodesOf(grads), SparseOf)) {
    graph::CloseInFlightFlushes();
    std::ranges::for_each(StoredNodes(grads), graph::ThrowIfFailed);
    may_yet_fail = false;
  }

  // A variable's gradient outlives the step.
  const graph::Override at_root(graph::ThisThread().step, uint64_t{0});
  for (size_t i = 0; i < variables.size(); ++i) {
    variables[i]->UpdateGrad([&](Node* old, VariableState::GradStatus& status) {
      // A sum starts again once an optimizer has taken it.
      if (status.applied && options.accumulate) old = nullptr;
      const bool adds_to_stale = options.accumulate && old != nullptr && status.stale;
      status = {status.number + 1, options.accumulate, stale[i] || adds_to_stale};
      // A late failure of the first request must not spoil what later ones add up.
      Tensor nothing;
      if (old != nullptr && old->evaluated && !old->value) old = nullptr;
      if (old == nullptr && options.accumulate && may_yet_fail) {
        nothing = full(grads[i].shape(), -0.0, grads[i].options());
        old = NodeOf(nothing);
      }
      if (old == nullptr || !(options.accumulate || may_yet_fail)) {
        const Tensor fresh = keep(grads[i]);
        if (may_yet_fail) graph::TakeAlong(NodeOf(fresh));  // So the next request can tell.
        return Handle(NodeOf(fresh));
      }
      // A sum would stall in 16 bits, so it is kept wider, and grad() rounds it.
      const DType dtype =
          options.accumulate ? kernels::LaneOf(DTypeOf(grads[i])) : DTypeOf(grads[i]);
      const Tensor before = Wrap(Handle(old)).to(dtype);
      Tensor next = options.accumulate ? before + grads[i].to(dtype) : grads[i];
      // As a write, so that a failure leaves the old gradient.
      if (may_yet_fail) next = Apply(Op::kVersion, {NodeOf(next), NodeOf(before)});
      std::ranges::for_each(StoredNodes({next}), graph::TakeAlong);
      return Handle(NodeOf(next));
    });
  }
}

Tensor with_tangent(Input x, const Tensor& direction, int extra_axes) {
  const Call call("with_tangent", x);
  const graph::Transform transform;
  const Seeds seeds = Seeds::For(std::array{NodeOf(x)}, {&direction, 1}, extra_axes, "direction");
  graph::Detail detail = graph::DualDetail{
      graph::DeletedOutsideCalls(new Handle(NodeOf(seeds.tensors[0]))), extra_axes};
  return LeafOf(transform, x.tensor(), &detail);
}

Tensor tangent(Input y) {
  const Call call("tangent", y);
  DerivativeRequest request({&y.tensor(), 1}, {}, Seek::kDuals);
  std::vector<Node*> duals;
  Tensors directions;
  std::optional<int> extra_axes;
  for (const std::lock_guard lock(graph::GraphMutex());
       const graph::Edge& node : request.survey().found) {
    if (node->detail == nullptr) Fail<GradientError>(graph::DescribeReleased(node.get()));
    const auto& dual = std::get<graph::DualDetail>(*node->detail);
    if (extra_axes.value_or(dual.extra_axes) != dual.extra_axes) {
      Fail<ShapeError>("y depends on directions with ", *extra_axes, " and with ", dual.extra_axes,
                       " extra axes");
    }
    extra_axes = dual.extra_axes;
    duals.push_back(node.get());
    directions.push_back(Wrap(*dual.tangent));
  }
  if (!extra_axes) {
    Fail<GradientError>(
        "y depends on no result of with_tangent. Tangents flow only through floats that were "
        "computed outside NoGrad");
  }
  std::vector<std::span<Node* const>> groups;
  groups.reserve(duals.size());
  for (Node* const& dual : duals) groups.emplace_back(&dual, 1);
  return Tangent(request, groups, directions, *extra_axes);
}

Tensor tangent(Input y, const Variables& xs, const Tensors& directions, int extra_axes) {
  const Call call("tangent", y);
  if (xs.size() != directions.size()) {
    Fail<ValueError>("there are ", xs.size(), " variables, but ", directions.size(), " directions");
  }
  DerivativeRequest request({&y.tensor(), 1}, {}, Seek::kVariables);
  std::vector<std::span<Node* const>> groups(xs.size());
  for (size_t i = 0; i < xs.size(); ++i) {
    if (!directions[i].defined()) continue;
    if (!xs[i].trainable()) Fail<GradientError>(Describe(xs[i], i), " is not trainable");
    groups[i] = request.VersionsOf(StateOf(xs[i]));
  }
  if (std::ranges::all_of(groups, &std::span<Node* const>::empty))
    FailUnreached("y depends on none of the variables that move");
  return Tangent(request, groups, directions, extra_axes);
}

}  // namespace lull
