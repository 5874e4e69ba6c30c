// grad and its kin, vmap and checkpoint.
#include "lull/transforms.h"

#include <algorithm>
#include <optional>
#include <utility>
#include <vector>

#include "graph/base/settings.h"
#include "graph/flush/end_of_trace.h"
#include "imperative/core/record.h"
#include "imperative/transforms/derivative_request.h"
#include "imperative/transforms/mapped_axis.h"
#include "lull/gradients.h"

namespace lull {

using namespace internal;

namespace {

void RequireFunction(bool given, const char* name, Location location) {
  const Call call(name, location);
  if (!given) Fail<ValueError>("the function is empty");
}

MultiFunction OfMany(Function function) {
  if (!function) return {};
  return [function = std::move(function)](const Tensors& xs) { return Tensors{function(xs[0])}; };
}

Function OfOne(MultiFunction function) {
  return [function = std::move(function)](const Tensor& x) { return function({x})[0]; };
}

Tensors ResultsOf(const MultiFunction& function, const Tensors& inputs) {
  Tensors results;
  {
    const OutsideCall outside;
    results = function(inputs);
  }
  for (size_t i = 0; i < results.size(); ++i) {
    if (!results[i].defined()) Fail<ValueError>("the function's result ", i, " is undefined");
  }
  return results;
}

void RequireCount(const Tensors& seeds, const char* what, const Tensors& others,
                  const char* of_what) {
  if (seeds.size() == others.size()) return;
  Fail<ValueError>("there are ", others.size(), " ", of_what, ", but ", seeds.size(), " ", what);
}

// One call of a function, and derivatives of its results for its inputs.
class Differentiation {
 public:
  // With tangents, only the primals that have one are tracked.
  Differentiation(const MultiFunction& function, Tensors primals, const Tensors* tangents = nullptr)
      : xs_(std::move(primals)) {
    for (size_t i = 0; i < xs_.size(); ++i) {
      if (tangents == nullptr || (*tangents)[i].defined()) xs_[i] = LeafOf(transform_, xs_[i]);
    }
    ys_ = ResultsOf(function, xs_);
  }

  const Tensors& ys() const { return ys_; }

  // With no cotangents, they are ones.
  Tensors Pull(const Tensors& cotangents, int extra_axes) const {
    const auto [ys, given] =
        cotangents.empty() ? std::pair(ys_, Tensors()) : Seeded(ys_, cotangents);
    const std::vector<Node*> targets = NodesOf(xs_);
    DerivativeRequest request(ys, targets, graph::Seek::kNothing);
    const Seeds seeds =
        given.empty() ? Seeds() : Seeds::For(request.ys(), given, extra_axes, "cotangent");
    std::vector<std::span<Node* const>> groups;
    groups.reserve(targets.size());
    for (size_t i = 0; i < targets.size(); ++i)
      groups.emplace_back(&targets[i], request.survey().connected[i] ? 1 : 0);
    Tensors gradients = request.Gradients(groups, seeds);
    for (size_t i = 0; i < targets.size(); ++i) {
      if (groups[i].empty()) gradients[i] = ZerosFor(targets[i], seeds.extra);
    }
    return gradients;
  }

  Tensors Push(const Tensors& tangents, int extra_axes) const {
    const auto [xs, given] = Seeded(xs_, tangents);
    const std::vector<Node*> targets = NodesOf(xs);
    const Seeds seeds = Seeds::For(targets, given, extra_axes, "tangent");
    Tensors moving = ys_;
    const auto stands_still = [&](const Tensor& y) {
      return targets.empty() || !NodeOf(y)->tracked;
    };
    std::erase_if(moving, stands_still);
    if (!moving.empty())
      moving = DerivativeRequest(moving, targets, graph::Seek::kNothing).Tangents(targets, seeds);
    Tensors results;
    results.reserve(ys_.size());
    for (auto next = moving.begin(); const Tensor& y : ys_) {
      results.push_back(stands_still(y) ? ZerosFor(NodeOf(y), seeds.extra) : *next++);
    }
    return results;
  }

  // Forward mode may fail where reverse mode would not, since it differentiates a rule.
  bool HasRules() const {
    return DerivativeRequest(ys_, NodesOf(xs_), graph::Seek::kNothing).survey().met_custom;
  }

  // The values and their derivatives. They are tracked only if something outside could ask for
  // that.
  std::pair<Tensors, Tensors> Finish(Tensors derivatives) const {
    std::pair results(ys_, std::move(derivatives));
    for (Tensors* tensors : {&results.first, &results.second}) {
      if (!was_no_grad_ && transform_.UsesOuterHistory(NodesOf(*tensors))) continue;
      for (Tensor& tensor : *tensors) tensor = stop_gradient(tensor);
    }
    graph::SettleDerivatives(transform_, NodesOf(results.second));
    return results;
  }

 private:
  // The floats that have a seed, and those seeds.
  static std::pair<Tensors, Tensors> Seeded(const Tensors& values, const Tensors& seeds) {
    std::pair<Tensors, Tensors> seeded;
    for (size_t i = 0; i < values.size(); ++i) {
      if (!seeds[i].defined() || !IsDifferentiable(DTypeOf(values[i]))) continue;
      seeded.first.push_back(values[i]);
      seeded.second.push_back(seeds[i]);
    }
    return seeded;
  }

  graph::Transform transform_;
  bool was_no_grad_ = graph::modes.no_grad;
  NoGrad tracking_{false};
  Tensors xs_, ys_;
};

const Tensor& FloatResult(const Differentiation& call, size_t number = 0) {
  const Tensor& y = call.ys()[number];
  if (!IsFloat(RequireReal(DTypeOf(y))))
    Fail<ShapeError>("the function's result must be a float, but is ", DTypeOf(y));
  return y;
}

std::pair<Tensors, Tensors> ValueAndGrads(const MultiFunction& function, const Tensors& xs) {
  const Differentiation call(function, xs);
  FloatResult(call);
  return call.Finish(call.Pull({}, 0));
}

std::pair<Tensor, Tensor> ValueAndGrad(const MultiFunction& function, const Tensor& x) {
  const auto [values, gradients] = ValueAndGrads(function, {x});
  return {values[0], gradients[0]};
}

// A seed for each element, with a one there.
Tensor Basis(const Tensor& x) {
  return Reshape(eye(x.size(), x.options()), graph::WithAxis(ShapeOf(x), 0, x.size()));
}

// For each of the function's results, a block for each of its inputs.
std::vector<Tensors> Jacobians(const MultiFunction& function, const Tensors& xs) {
  const Differentiation call(function, xs);
  std::vector<Tensors> blocks;
  Tensors all;
  for (size_t i = 0; i < call.ys().size(); ++i) {
    const Tensor& y = FloatResult(call, i);
    Tensors seeds(call.ys().size());
    const bool pushes =
        xs.size() == 1 && xs[0].size() < y.size() && !IsComplex(DTypeOf(xs[0])) && !call.HasRules();
    if (!pushes) seeds[i] = Basis(y);
    const Tensors matrices =
        pushes
            ? Tensors{transpose(Reshape(call.Push({Basis(xs[0])}, 1)[i], {xs[0].size(), y.size()}))}
            : call.Pull(seeds, 1);
    for (size_t j = 0; j < xs.size(); ++j) {
      const Tensor beside_x = MoveTo(Cast(matrices[j], DTypeOf(xs[j])), NodeOf(xs[j])->device);
      all.push_back(Reshape(beside_x, graph::Joined(ShapeOf(y), ShapeOf(xs[j]))));
    }
  }
  all = call.Finish(std::move(all)).second;
  for (auto first = all.begin(); first != all.end(); first += std::ssize(xs))
    blocks.emplace_back(first, first + std::ssize(xs));
  return blocks;
}

Tensor Jacobian(const MultiFunction& function, const Tensor& x) {
  return Jacobians(function, {x})[0][0];
}

// The same as Deriving, below, for a function of a list.
template <class Derive>
auto DerivingForAll(ListFunction function, const char* name, Location location, Derive derive) {
  RequireFunction(function != nullptr, name, location);
  const MultiFunction of_many = [function = std::move(function)](const Tensors& xs) {
    return Tensors{function(xs)};
  };
  return [=](const Tensors& xs) {
    const Call call(name, location);
    if (xs.empty()) Fail<ValueError>("it needs at least one input");
    return derive(of_many, xs);
  };
}

// The function's own ops make their tensors on the default device, so no transform sets that.
template <class Derive>
auto Deriving(Function function, const char* name, Location location, Derive derive) {
  RequireFunction(function != nullptr, name, location);
  return [=, function = OfMany(std::move(function))](const Tensor& x) {
    const Call call(name, location);
    return derive(function, x);
  };
}

int64_t MappedCount(const Tensors& inputs) {
  if (inputs.empty()) Fail<ValueError>("it needs at least one input");
  for (const Tensor& input : inputs) {
    if (ShapeOf(input).rank() == 0)
      Fail<ShapeError>("an input needs an axis to map, but its shape is ()");
    if (!RequireEqual(ShapeOf(input)[0], ShapeOf(inputs[0])[0])) {
      Fail<ShapeError>("the inputs must agree on axis 0, but have shapes ", ShapeOf(inputs[0]),
                       " and ", ShapeOf(input));
    }
  }
  return ShapeOf(inputs[0])[0];
}

Tensors Mapped(const MultiFunction& function, Tensors inputs) {
  MappedAxis axis(MappedCount(inputs));
  for (Tensor& input : inputs) input = axis.ElementOf(input);
  return axis.Stack(ResultsOf(function, inputs));
}

}  // namespace

Function grad(Function function, Location location) {
  return Deriving(
      std::move(function), "grad", location,
      [](const MultiFunction& f, const Tensor& x) { return ValueAndGrad(f, x).second; });
}

std::function<std::pair<Tensor, Tensor>(const Tensor&)> value_and_grad(Function function,
                                                                       Location location) {
  return Deriving(std::move(function), "value_and_grad", location, ValueAndGrad);
}

Function jacobian(Function function, Location location) {
  return Deriving(std::move(function), "jacobian", location, Jacobian);
}

Function hessian(Function function, Location location) {
  return Deriving(Deriving(std::move(function), "hessian", location, Jacobian), "hessian", location,
                  Jacobian);
}

MultiFunction internal::grad_of_list(ListFunction function, Location location) {
  return DerivingForAll(
      std::move(function), "grad", location,
      [](const MultiFunction& f, const Tensors& xs) { return ValueAndGrads(f, xs).second; });
}

MultiFunction internal::jacobian_of_list(ListFunction function, Location location) {
  return DerivingForAll(
      std::move(function), "jacobian", location,
      [](const MultiFunction& f, const Tensors& xs) { return Tensors(Jacobians(f, xs)[0]); });
}

std::function<std::vector<Tensors>(const Tensors&)> internal::hessian_of_list(ListFunction function,
                                                                              Location location) {
  return DerivingForAll(
      std::move(function), "hessian", location, [](const MultiFunction& f, const Tensors& xs) {
        return Jacobians([&](const Tensors& at) { return Tensors(Jacobians(f, at)[0]); }, xs);
      });
}

std::pair<Tensors, Tensors> jvp(const MultiFunction& function, const Tensors& primals,
                                const Tensors& tangents, int extra_axes, Location location) {
  RequireFunction(function != nullptr, "jvp", location);
  const Call call("jvp", location);
  RequireCount(tangents, "tangents", primals, "primals");
  const Differentiation differentiation(function, primals, &tangents);
  return differentiation.Finish(differentiation.Push(tangents, extra_axes));
}

std::pair<Tensors, Tensors> vjp(const MultiFunction& function, const Tensors& primals,
                                const Tensors& cotangents, int extra_axes, Location location) {
  RequireFunction(function != nullptr, "vjp", location);
  const Call call("vjp", location);
  const Differentiation differentiation(function, primals);
  RequireCount(cotangents, "cotangents", differentiation.ys(), "results");
  return differentiation.Finish(differentiation.Pull(cotangents, extra_axes));
}

MultiFunction internal::vmap_of_list(MultiFunction function, Location location) {
  RequireFunction(function != nullptr, "vmap", location);
  return [=, function = std::move(function)](const Tensors& inputs) {
    const Call call("vmap", location);
    const graph::Transform transform;
    Tensors results = Mapped(function, inputs);
    graph::SettleDerivatives(transform, NodesOf(results));
    return results;
  };
}

Function vmap(Function function, Location location) {
  return OfOne(vmap_of_list(OfMany(std::move(function)), location));
}

MultiFunction internal::checkpoint_of_list(MultiFunction function, Location location) {
  RequireFunction(function != nullptr, "checkpoint", location);
  return [=, function = std::move(function)](const Tensors& inputs) {
    const Call call("checkpoint", location);
    // A body's ops have no lines or values of their own.
    if (graph::CurrentDebugLevel() != graph::DebugLevel::kOff || graph::CurrentConfig().eager)
      return ResultsOf(function, inputs);
    graph::Trace trace;
    const Tensors outputs = ResultsOf(function, inputs);
    return Wrap(graph::CloseTrace(trace, Op::kCheckpoint, NodesOf(outputs)));
  };
}

Function checkpoint(Function function, Location location) {
  return OfOne(checkpoint_of_list(OfMany(std::move(function)), location));
}

}  // namespace lull
