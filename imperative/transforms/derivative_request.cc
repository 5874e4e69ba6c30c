#include "imperative/transforms/derivative_request.h"

#include <algorithm>
#include <array>
#include <bit>
#include <mutex>
#include <optional>
#include <utility>

#include "graph/base/settings.h"
#include "graph/nodes/collectives.h"
#include "graph/program/derivative.h"
#include "imperative/ops/lookup.h"
#include "imperative/ops/sparse.h"
#include "imperative/transforms/mapped_axis.h"
#include "imperative/transforms/rules.h"
#include "lull/gradients.h"
#include "lull/runtime.h"

namespace lull::internal {
namespace {

using graph::Joined;
using graph::Part;

Shape Ones(int rank) { return graph::ToShape(Dims(rank, 1)); }

void CheckNotWritten(std::span<Node* const> targets) {
  for (const Node* target : targets) {
    const auto variable = target->op == Op::kVersion ? VariableState::OwnerOf(target) : nullptr;
    if (variable == nullptr || !variable->WrittenSince(target)) continue;
    Fail<GradientError>(
        variable->name().empty() ? "a variable" : "the variable " + variable->name(), ", of shape ",
        target->type.shape, ", was written after y read it, last by ",
        Describe(variable->Current()->origin),
        ", so its gradient would be for a value that it no longer has");
  }
}

// The gradient for a variable whose rows are only looked up is that for the results of the lookups,
// with their indices. A body's lookups have no results outside it. Their rows are those that the
// variable's dense gradient has selected.
class Lookups {
 public:
  Lookups() = default;
  explicit Lookups(std::span<Node* const> ys) {
    const std::lock_guard lock(graph::GraphMutex());
    for (auto& [version, read] : graph::SparseReads(ys)) {
      Table& table = tables_[version];
      for (const graph::Edge& take : read.takes)
        table.indices.push_back(Wrap(Handle(take->inputs[1])));
      needs_tags_ |= read.in_bodies;
      table.read = std::move(read);
    }
  }

  bool needs_tags() const { return needs_tags_; }

  std::vector<Node*> TargetsFor(std::vector<Node*> nodes) const {
    if (tables_.empty()) return nodes;
    std::vector<Node*> targets;
    for (Node* node : nodes) {
      const auto table = tables_.find(node);
      if (table == tables_.end() || table->second.read.in_bodies) {
        targets.push_back(node);
      } else {
        for (const graph::Edge& take : table->second.read.takes) targets.push_back(take.get());
      }
    }
    return targets;
  }

  // Takes one node's gradient from the start of those for the targets.
  Tensor TakeGradient(const Node* node, std::span<const Tensor>& gradients) const {
    const auto found = tables_.find(node);
    const bool is_dense = found == tables_.end() || found->second.read.in_bodies;
    const std::span own = gradients.first(is_dense ? 1 : found->second.indices.size());
    gradients = gradients.subspan(own.size());
    if (found == tables_.end()) return Untagged(own[0]);

    const graph::Override on(graph::modes.device, node->device);
    const Shape& shape = node->type.shape;
    Tensors indices;
    for (const Tensor& each : found->second.indices) indices.push_back(flatten(each));
    if (!is_dense)
      return row_sparse(Untagged(concat(Tensors(own.begin(), own.end()))), concat(indices), shape);
    Tensor rows = any_of(Apply(Op::kIsSelected, {NodeOf(own[0])}), 1);
    for (const Tensor& each : indices) rows = Scatter(Op::kScatterAssign, rows, each, true, 0);
    return Assemble(Storage::row_sparse, Compress(Untagged(own[0]), rows, CapacityFor(shape[0])),
                    shape);
  }

 private:
  struct Table {
    graph::SparseRead read;
    Tensors indices;  // Of each take.
  };

  Tensor Untagged(const Tensor& gradient) const { return needs_tags_ ? gradient + 0.0 : gradient; }

  HashMap<const Node*, Table> tables_;
  bool needs_tags_ = false;
};

}  // namespace

Seeds Seeds::For(std::span<Node* const> nodes, std::span<const Tensor> given, int extra_axes,
                 const char* what) {
  if (extra_axes < 0) Fail<ValueError>("extra_axes cannot be negative, but is ", extra_axes);
  Seeds seeds;
  for (size_t i = 0; i < nodes.size(); ++i) {
    const Shape& shape = ShapeOf(given[i]);
    const Shape& wanted = nodes[i]->type.shape;
    const int leading = std::min(extra_axes, shape.rank());
    const auto own = graph::Broadcast(Part(shape, leading, shape.rank()), wanted);
    if (leading < extra_axes || own != wanted) {
      Fail<ShapeError>("a ", what, " of shape ", shape, " does not broadcast to ", wanted,
                       extra_axes > 0 ? graph::Text(" after ", extra_axes, " extra axes") : "");
    }
    const auto extra = graph::Broadcast(seeds.extra, Part(shape, 0, leading));
    if (!extra) {
      Fail<ShapeError>("the extra axes of a ", what, " of shape ", shape,
                       " do not broadcast with the others', ", seeds.extra);
    }
    seeds.extra = *extra;
    if (NodeOf(given[i])->device != nodes[i]->device) {
      Fail<ShapeError>("the ", what, " must be on ", graph::DeviceAt(nodes[i]->device),
                       ", but is on ", given[i].device());
    }
  }
  seeds.tensors.reserve(nodes.size());
  for (size_t i = 0; i < nodes.size(); ++i) {
    const auto& [wanted, dtype] = nodes[i]->type;
    const Shape& shape = ShapeOf(given[i]);
    const Shape own = Part(shape, extra_axes, shape.rank());
    const Shape aligned =
        Joined(Joined(Part(shape, 0, extra_axes), Ones(wanted.rank() - own.rank())), own);
    seeds.tensors.push_back(
        broadcast_to(Reshape(Cast(given[i], dtype), aligned), Joined(seeds.extra, wanted)));
  }
  return seeds;
}

DerivativeRequest::DerivativeRequest(std::span<const Tensor> ys, std::span<Node* const> tensors,
                                     graph::Seek seek)
    : ys_(NodesOf(ys)) {
  {
    const std::lock_guard lock(graph::GraphMutex());
    survey_ = graph::SurveyHistory(ys_, tensors, seek);
  }
  if (seek != graph::Seek::kVariables) return;
  for (const graph::Edge& version : survey_.found) {
    std::shared_ptr<VariableState> variable = VariableState::OwnerOf(version.get());
    if (variable == nullptr) continue;
    auto& versions = versions_[variable.get()];
    if (versions.empty()) variables_.push_back(std::move(variable));
    versions.push_back(version.get());
  }
}

std::span<Node* const> DerivativeRequest::VersionsOf(const VariableState& variable) const {
  const auto found = versions_.find(&variable);
  return found == versions_.end() ? std::span<Node* const>() : found->second;
}

Tensors DerivativeRequest::Gradients(Groups groups, Seeds seeds, double clip) {
  if (!(clip >= 0)) Fail<ValueError>("clip cannot be negative, but is ", clip);
  std::vector<Node*> versions;
  for (const auto group : groups) versions.insert(versions.end(), group.begin(), group.end());
  Tensors sums(groups.size());
  if (versions.empty()) return sums;
  if (!variables_.empty() && graph::CurrentDebugLevel() != graph::DebugLevel::kOff)
    CheckNotWritten(versions);
  graph::DerivativeSpec spec{.clips = clip > 0, .is_seeded = !seeds.tensors.empty()};
  for (size_t i = seeds.tensors.size(); i < ys_.size(); ++i) {
    if (IsComplex(ys_[i]->type.dtype)) {
      Fail<GradientError>("a gradient is of real numbers, or needs a seed, but the type is ",
                          ys_[i]->type.dtype, "; take real, imag or abs");
    }
    const graph::Override on(graph::modes.device, ys_[i]->device);
    seeds.tensors.push_back(ones(ys_[i]->type.shape, ys_[i]->type.dtype));
  }
  const bool may_be_sparse = survey_.met_lookup && seeds.extra.rank() == 0 && !transform_.nested();
  const Lookups lookups = may_be_sparse ? Lookups(ys_) : Lookups();
  spec.keeps_tags = lookups.needs_tags();
  const Tensors parts =
      Record(Op::kGradient, lookups.TargetsFor(std::move(versions)), seeds, clip, spec);
  std::span<const Tensor> left = parts;
  for (size_t i = 0; i < groups.size(); ++i) {
    for (const Node* target : groups[i]) {
      const Tensor part = lookups.TakeGradient(target, left);
      sums[i] = sums[i].defined() ? sums[i] + part : part;
    }
  }
  return sums;
}

Tensors DerivativeRequest::Tangents(std::span<Node* const> targets, const Seeds& seeds) {
  if (!variables_.empty() && graph::CurrentDebugLevel() != graph::DebugLevel::kOff)
    CheckNotWritten(targets);
  return Record(Op::kTangent, targets, seeds, 0, {.is_seeded = true});
}

// Extra axes are a vmap over the seeds.
Tensors DerivativeRequest::Record(Op op, std::span<Node* const> targets, const Seeds& seeds,
                                  double clip, graph::DerivativeSpec spec) {
  // A derivative's own collectives take their turn at its request: after all that were called
  // before, and before any that follow.
  if (survey_.met_collective) {
    if (graph::tracing.body != 0 || seeds.extra.rank() > 0) {
      Fail<ScopeError>(
          "a derivative through a collective can have no extra axes, and cannot be in vmap, a loop "
          "or a branch");
    }
    graph::FlushCollectives();
  }
  std::vector<Handle> rules;
  if (survey_.met_custom) rules = TraceRules(ys_, targets, survey_.floor, op == Op::kTangent);

  Tensors given = seeds.tensors;
  std::optional<MappedAxis> axis;
  if (seeds.extra.rank() > 0) {
    const int64_t count = kernels::Product(seeds.extra);
    axis.emplace(count);
    for (Tensor& seed : given) {
      const Shape own = Part(ShapeOf(seed), seeds.extra.rank(), ShapeOf(seed).rank());
      seed = axis->ElementOf(Reshape(seed, graph::WithAxis(own, 0, count)));
    }
  }
  std::vector<Node*> inputs = ys_;
  for (const Tensor& seed : given) inputs.push_back(NodeOf(seed));
  inputs.insert(inputs.end(), targets.begin(), targets.end());
  for (const Handle& rule : rules) inputs.push_back(rule.get());
  spec.ys = ys_.size();
  spec.rules = rules.size();
  graph::Detail detail = graph::DerivativeDetail{survey_.floor};
  derivative_ = graph::Edge(graph::Record({.op = op,
                                           .inputs = inputs,
                                           .attribute = spec,
                                           .argument = std::bit_cast<uint64_t>(clip),
                                           .detail = &detail,
                                           .device = graph::kHost},
                                          {})
                                .get());
  graph::ThreadGraphs& thread = graph::ThisThread();
  ++thread.derivatives;
  thread.history_at_risk |= survey_.met_stored;

  Tensors results =
      Wrap(graph::RecordResults(derivative_.get(), op == Op::kGradient ? targets : ys()));
  if (survey_.met_collective && (transform_.nested() || op == Op::kTangent))
    graph::Flush({.targets = NodesOf(results), .take_along = false});
  if (!axis) return results;
  results = axis->Stack(results);
  for (Tensor& result : results) {
    result = Reshape(result, Joined(seeds.extra, Part(ShapeOf(result), 1, ShapeOf(result).rank())));
  }
  return results;
}

std::shared_ptr<graph::InFlightFlush> DerivativeRequest::Run(const Tensors& results,
                                                             bool release_history,
                                                             std::span<Node* const> writes) {
  // These references would keep the old versions from being updated in place.
  survey_.found.clear();
  versions_.clear();
  std::vector<Node*> targets = ys_;
  for (const Tensor& result : results) {
    if (result.defined()) std::ranges::copy(StoredNodes({result}), std::back_inserter(targets));
  }
  std::shared_ptr<graph::InFlightFlush> open = graph::Flush({.targets = targets,
                                                             .gradient = derivative_.get(),
                                                             .releases = survey_.releases,
                                                             .release_history = release_history,
                                                             .transaction = writes});
  if (open == nullptr) std::ranges::for_each(ys_, graph::ThrowIfFailed);
  return open;
}

Tensor ZerosFor(const Node* node, const Shape& extra) {
  const graph::Override on(graph::modes.device, node->device);
  return zeros(Joined(extra, node->type.shape), node->type.dtype);
}

Tensor LeafOf(const graph::Transform& transform, const Tensor& x, graph::Detail* detail) {
  if (!IsDifferentiable(DTypeOf(x)))
    Fail<ShapeError>("only a float has a derivative, but the type is ", DTypeOf(x));
  return Wrap(graph::Record({.op = Op::kIdentity,
                             .inputs = std::array{NodeOf(x)},
                             .tracking = graph::Tracking::kAlways,
                             .detail = detail,
                             .least_depth = transform.leaf_depth()}));
}

void FailUnreached(const std::string& what) {
  Fail<GradientError>(what,
                      ". Gradients flow only through floats that were computed, outside NoGrad, "
                      "from a trainable variable or from the result of watch");
}

}  // namespace lull::internal
