#include <algorithm>
#include <array>
#include <span>
#include <vector>

#include "imperative/gradient_request.h"
#include "imperative/record.h"
#include "imperative/sparse.h"

namespace lull {

using namespace internal;

namespace {

Tensor Alias(const Input& x, graph::Tracking tracking) {
  return Wrap(
      graph::Record({.op = Op::kIdentity, .inputs = std::array{NodeOf(x)}, .tracking = tracking}));
}

std::string Describe(const Input& x, size_t position) {
  const bool named = x.variable() != nullptr && !x.variable()->name().empty();
  return graph::Text("target ", position, " (", named ? x.variable()->name() + ", " : "",
                     DTypeOf(x), " ", ShapeOf(x), ")");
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
    if (!NodeOf(x)->tracked) {
      Fail<GradientError>(Describe(x, nodes.size()),
                          " is not tracked. Use a trainable variable, or compute y from watch(x) "
                          "and pass that");
    }
    nodes.push_back(NodeOf(x));
  }
  GradientRequest request(y.tensor(), nodes, std::ranges::any_of(xs, &Input::variable));

  std::vector<std::span<Node* const>> groups;
  for (size_t i = 0; i < xs.size(); ++i) {
    groups.push_back(xs[i].variable() != nullptr
                         ? request.VersionsOf(StateOf(*xs[i].variable()))
                         : std::span(&nodes[i], request.Reaches(i) ? 1 : 0));
    if (groups[i].empty() && options.unconnected == Unconnected::error) {
      FailUnreached("y does not depend on " + Describe(xs[i], i) +
                    ", and GradientOptions::unconnected is error");
    }
  }
  Tensors results = request.Record(groups, options.seed);
  request.Run(results, /*release_history=*/false);
  for (size_t i = 0; i < xs.size(); ++i) {
    if (groups[i].empty() && options.unconnected == Unconnected::zeros)
      results[i] = zeros_like(xs[i]);
  }
  return results;
}

}  // namespace

Tensor watch(Input x) {
  const Call call("watch", x);
  if (!IsFloat(DTypeOf(x)))
    Fail<ShapeError>("only a float has a gradient, but the type is ", DTypeOf(x));
  return Alias(x, graph::Tracking::kAlways);
}

Tensor stop_gradient(Input x) {
  const Call call("stop_gradient", x);
  return NodeOf(x)->tracked ? Alias(x, graph::Tracking::kNever) : x.tensor();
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
  GradientRequest request(loss.tensor(), {}, /*variables=*/true);
  const auto& variables = request.variables();
  if (variables.empty()) FailUnreached("the loss depends on no variable");
  std::vector<std::span<Node* const>> groups;
  groups.reserve(variables.size());
  for (const auto& variable : variables) groups.push_back(request.VersionsOf(*variable));
  const Tensors grads = request.Record(groups, options.seed);
  const bool may_yet_fail = request.Run(grads, !options.keep_history) != nullptr;

  for (size_t i = 0; i < variables.size(); ++i) {
    variables[i]->UpdateGrad([&](Node* old) {
      // A late failure of the first request must not spoil what later ones add up.
      Tensor nothing;
      if (old != nullptr && old->evaluated && !old->value) old = nullptr;
      if (old == nullptr && options.accumulate && may_yet_fail) {
        nothing = full(grads[i].shape(), -0.0, grads[i].options());
        old = NodeOf(nothing);
      }
      if (old == nullptr || !(options.accumulate || may_yet_fail)) return Handle(NodeOf(grads[i]));
      Tensor next = options.accumulate ? Apply(Op::kAdd, {old, NodeOf(grads[i])}) : grads[i];
      // As a write, so that a failure leaves the old gradient.
      if (may_yet_fail) next = Apply(Op::kVersion, {NodeOf(next), old});
      graph::TakeAlong(NodeOf(next));
      return Handle(NodeOf(next));
    });
  }
}

}  // namespace lull
