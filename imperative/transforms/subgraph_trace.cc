#include "imperative/transforms/subgraph_trace.h"

#include <algorithm>
#include <utility>

#include "graph/flush/capture.h"
#include "graph/nodes/trace.h"
#include "imperative/core/data_sizes.h"
#include "imperative/ops/random.h"
#include "imperative/ops/sparse.h"
#include "kernels/memory/hash_map.h"
#include "lull/runtime.h"
#include "lull/subgraph.h"

namespace lull::internal {

namespace {

// A trace draws from a generator of its own, so that it takes none of the caller's numbers.
constexpr uint64_t kTraceSeed = 0x7ace5eed7ace5eed;

// Such a node has more to it than its inputs and its type.
bool HasOwnIdentity(const Node* node) {
  return !graph::HasValue(node->op) || node->op == Op::kCustom || node->op == Op::kHostCall ||
         graph::HasParts(node->op) || node->op == Op::kPlaceholder;
}

}  // namespace

TensorSpec SpecOf(const Tensor& x) { return {NodeOf(x)->type, x.storage(), NodeOf(x)->device}; }

class SubgraphTrace::Tracer {
 public:
  explicit Tracer(SubgraphTrace& result) : result_(result) {}

  void Run(const MultiFunction& body) {
    Tensors placeholders;
    for (TensorSpec& spec : result_.inputs) placeholders.push_back(StandIn(spec));
    Tensors results;
    try {
      const OutsideCall outside;
      results = body(placeholders);
    } catch (const ShapeError& error) {
      // It may have asked for a size that is unknown.
      if (!(result_.peeked_ = sizes_.peeked())) throw;
      result_.why_no_view_ = graph::Text("depends on a size that may vary: ", error.what());
      return;
    }
    result_.outputs.emplace();
    for (const Tensor& x : results) {
      if (!x.defined())
        Fail<ValueError>("the body's result ", result_.outputs->size(), " is undefined");
      result_.outputs->push_back(SpecOf(x));
    }
    result_.rules = sizes_.rules();
    result_.peeked_ = sizes_.peeked();
    result_.can_replay_ &= !result_.peeked_ && !sizes_.mixes_devices();
    result_.why_no_view_ = result_.peeked_ ? "reads a value, or depends on a size that may vary"
                           : result_.can_replay_
                               ? ""
                               : "mixes devices, or has a sparse or quantized input";
    if (result_.can_replay_) Capture(placeholders, results);
  }

 private:
  Tensor StandIn(TensorSpec& spec) {
    Dims sizes = kernels::ToDims(spec.type.shape);
    for (int64_t& size : sizes) size = size == unknown ? sizes_.NewSize().code() : size;
    spec.type.shape = graph::ToShape(sizes);
    const graph::Override on(graph::modes.device, spec.device);
    const auto placeholder = [&](const Type& type) {
      return Wrap(
          graph::Record({.op = Op::kPlaceholder,
                         .attribute = graph::Role::kSubgraphInput,
                         .argument = transform_.number(),
                         .tracking = IsDifferentiable(type.dtype) ? graph::Tracking::kAlways
                                                                  : graph::Tracking::kNever},
                        type));
    };
    if (spec.storage == Storage::dense) return placeholder(spec.type);
    result_.can_replay_ = false;
    if (spec.storage == Storage::quantized) return placeholder(spec.type);
    return SparseStandIn(spec.storage, spec.type, placeholder);
  }

  Tensor NoteSeed(const Tensor& seed) {
    // The body has a generator of its own.
    if (NodeOf(seed)->argument != kTraceSeed) result_.can_replay_ = false;
    return seeds_.emplace_back(seed);
  }

  void Capture(const Tensors& placeholders, const Tensors& results) {
    HashMap<const Node*, Source> known;
    for (size_t i = 0; i < placeholders.size(); ++i) known[NodeOf(placeholders[i])].given = i;
    for (const Tensor& seed : seeds_) {
      known[NodeOf(seed)].seed = result_.draws_.size();
      result_.draws_.push_back(NodeOf(seed)->device);
    }
    // The counts come first, since a size must be read before an op has it.
    std::vector<Node*> roots;
    roots.reserve(counts_.size() + results.size());
    for (const DataSize& size : counts_) roots.push_back(NodeOf(size.count));
    for (const Tensor& x : results) roots.push_back(NodeOf(x));
    const auto is_in_body = [&](const Node* node) {
      return node->trace >= transform_.number() && !node->evaluated && node->op != Op::kInput &&
             !known.contains(node);
    };
    const std::lock_guard lock(graph::GraphMutex());
    graph::Capture capture;
    graph::CaptureBody(roots, is_in_body, capture);
    for (const graph::Captured& captured : capture.nodes) {
      Node* const node = captured.node;
      if (!is_in_body(node)) {
        result_.sites_.emplace_back();
        result_.sources_.push_back(known.contains(node) ? known[node] : SourceOf(node));
      } else if (HasOwnIdentity(node) || node->trace != transform_.number()) {
        result_.can_replay_ = false;
        result_.why_no_view_ =
            graph::Text("has a loop, a branch, a transform, a custom op or sparse storage, from ",
                        node->origin.name != nullptr ? node->origin.name : "a call");
        return;
      } else {
        result_.sites_.push_back({node->origin, node->argument, node->detail});
      }
    }
    for (size_t i = 0; i < counts_.size(); ++i)
      result_.sites_[capture.program.outputs[i]].gives_sizes.push_back(counts_[i].code);
    result_.program_ = std::move(capture.program);
  }

  Source SourceOf(Node* node) {
    if (node->op == Op::kQuantized) result_.can_replay_ = false;  // It may be a variable's.
    auto variable = node->op == Op::kVersion ? VariableState::OwnerOf(node) : nullptr;
    if (variable == nullptr) return {.constant = Wrap(Handle(node))};
    // The body may have captured this value of it instead, or another thread written it since.
    if (variable->Current().get() != node || node->references >= 2 * graph::kHandle)
      result_.can_replay_ = false;
    return {.variable = std::move(variable)};
  }

  SubgraphTrace& result_;
  graph::SizeTrace sizes_;
  graph::Transform transform_;
  graph::Override<uint64_t> in_body_{graph::tracing.body, transform_.number()};
  graph::Override<bool> safe_{graph::modes.safe, false};
  graph::Override<graph::CallModes> unguarded_{graph::call_modes, {graph::call_modes.scope}};
  NoGrad tracking_{false};
  random::Generator generator_{kTraceSeed};
  random::Using drawing_{generator_};
  Tensors seeds_;
  SeedVariation noting_{[this](const Tensor& seed) { return NoteSeed(seed); },
                        SeedVariation::kAlone};
  std::vector<DataSize> counts_;
  graph::Override<std::vector<DataSize>*> counting_{data_sizes, &counts_};
};

SubgraphTrace::SubgraphTrace(const MultiFunction& body, std::vector<TensorSpec> specs,
                             bool for_view)
    : inputs(std::move(specs)), can_replay_(true) {
  Tracer(*this).Run(body);
  can_replay_ &= outputs.has_value();
  if (can_replay_ || for_view) return;
  program_ = {};
  sources_.clear();
  sites_.clear();
}

bool SubgraphTrace::IsStale() const {
  return std::ranges::any_of(program_.instructions, [&](const graph::Instruction& then) {
    if (then.input == graph::kNone || sources_[then.input].variable == nullptr) return false;
    const Handle now = sources_[then.input].variable->Current();
    return now->type != program_.types[then.type] || now->tracked != (then.tracked != 0) ||
           now->device != then.from.device;
  });
}

Tensors SubgraphTrace::Replay(const Tensors& given, graph::SizeSolver& solver) const {
  using graph::Id;
  std::vector<ReservedDraw> draws;
  for (const DeviceIndex device : draws_) {
    const graph::Override on(graph::modes.device, device);
    draws.push_back(NextDraw());
  }
  // Each value is dropped after its last use, or a flush on the way would store it.
  const std::span<const Id> results = std::span(program_.outputs).last(outputs.value().size());
  std::vector<Id> last_uses(program_.size());
  for (Id id = 0; id < program_.size(); ++id) {
    for (const Id operand : program_.OperandsOf(id)) last_uses[operand] = id;
  }
  for (const Id result : results) last_uses[result] = program_.size();

  Tensors values(program_.size());
  for (Id id = 0; id < program_.size(); ++id) {
    if (const int32_t input = program_.instructions[id].input; input == graph::kNone) {
      values[id] = Record(id, values, draws, solver);
    } else if (const Source& source = sources_[input]; source.variable != nullptr) {
      values[id] = Wrap(source.variable->Current());
    } else {
      values[id] = source.given  ? given[*source.given]
                   : source.seed ? draws[*source.seed].seed
                                 : source.constant;
    }
    for (const Id operand : program_.OperandsOf(id)) {
      if (last_uses[operand] == id) values[operand] = {};
    }
    for (const int64_t code : sites_[id].gives_sizes) {
      solver.Give(code, values[id].item<int64_t>(), {});
      solver.Solve();
    }
  }
  Tensors tensors;
  tensors.reserve(results.size());
  for (const Id result : results) tensors.push_back(values[result]);
  return tensors;
}

Tensor SubgraphTrace::Record(graph::Id id, const Tensors& values,
                             std::span<const ReservedDraw> draws,
                             const graph::SizeSolver& solver) const {
  const graph::Instruction& instruction = program_.instructions[id];
  const Site& site = sites_[id];
  graph::Origin origin = site.origin;
  const graph::CallModes& outer = graph::call_modes;
  origin.in = {outer.scope, std::max(outer.debug, origin.in.debug),
               outer.auto_checkpoint || origin.in.auto_checkpoint};
  const graph::Override call(graph::current_call, origin);
  Dims sizes;
  for (const int64_t code : program_.TypeOf(id).shape) sizes.push_back(*solver(code));
  const Type type{graph::ToShape(sizes), program_.TypeOf(id).dtype};
  graph::CheckShape(type.shape);

  absl::InlinedVector<Node*, 3> nodes;
  auto argument = static_cast<uint64_t>(*solver(static_cast<int64_t>(site.argument)));
  bool is_cut = false;  // From an operand that was tracked.
  for (const graph::Id operand : program_.OperandsOf(id)) {
    nodes.push_back(NodeOf(values[operand]));
    const graph::Instruction& from = program_.instructions[operand];
    is_cut |= from.tracked > instruction.tracked;
    if (const auto seed = from.input != graph::kNone ? sources_[from.input].seed : std::nullopt)
      argument = draws[*seed].number;
  }
  const bool is_watched =
      instruction.op == Op::kIdentity && program_.Attr<graph::Alias>(id).is_watched;
  std::optional<graph::Detail> detail;
  if (site.detail != nullptr) detail = *site.detail;
  return Wrap(graph::Record({.op = instruction.op,
                             .inputs = nodes,
                             .attribute = instruction.attribute,
                             .argument = argument,
                             .tracking = is_watched ? graph::Tracking::kAlways
                                         : is_cut   ? graph::Tracking::kNever
                                                    : graph::Tracking::kInherited,
                             .detail = detail ? &*detail : nullptr,
                             .device = instruction.from.device},
                            type));
}

}  // namespace lull::internal
