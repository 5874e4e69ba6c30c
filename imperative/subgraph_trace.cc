#include "imperative/subgraph_trace.h"

#include <algorithm>
#include <utility>

#include "graph/trace.h"
#include "imperative/random.h"
#include "imperative/sparse.h"
#include "kernels/hash_map.h"

namespace lull::internal {

struct DataSize {
  Tensor count;
  int64_t code;
};

namespace {

// A trace draws from a generator of its own, so that it takes none of the caller's numbers.
constexpr uint64_t kTraceSeed = 0x7ace5eed7ace5eed;

constinit thread_local std::vector<DataSize>* data_sizes = nullptr;

// Such a node has more to it than its inputs and its type.
bool HasOwnIdentity(const Node* node) {
  return !graph::HasValue(node->op) || node->op == Op::kCustom || node->op == Op::kCall ||
         node->op == Op::kSparse || node->op == Op::kPlaceholder;
}

}  // namespace

Form FormOf(const Tensor& x) { return {NodeOf(x)->type, x.storage(), NodeOf(x)->device}; }

Size SizeFrom(const Tensor& count) {
  if (data_sizes == nullptr) return count.item<int64_t>();
  return data_sizes->emplace_back(count, graph::SizeTrace::Current()->NewSize().code()).code;
}

class SubgraphTrace::Tracer {
 public:
  explicit Tracer(SubgraphTrace& result) : result_(result) {}

  void Run(const MultiFunction& body) {
    Tensors placeholders;
    for (Form& form : result_.inputs) placeholders.push_back(StandIn(form));
    Tensors results;
    try {
      const OutsideCall outside;
      results = body(placeholders);
    } catch (const ShapeError&) {
      // It may have asked for a size that is unknown.
      if (!(result_.peeked_ = sizes_.peeked())) throw;
      return;
    }
    result_.outputs.emplace();
    for (const Tensor& x : results) {
      if (!x.defined())
        Fail<ValueError>("the body's result ", result_.outputs->size(), " is undefined");
      result_.outputs->push_back(FormOf(x));
    }
    result_.rules = sizes_.rules();
    result_.peeked_ = sizes_.peeked();
    result_.can_replay_ &= !result_.peeked_ && !sizes_.mixes_devices();
    if (result_.can_replay_) WriteSteps(placeholders, results);
  }

 private:
  Tensor StandIn(Form& form) {
    Dims sizes = kernels::ToDims(form.type.shape);
    for (int64_t& size : sizes) size = size == unknown ? sizes_.NewSize().code() : size;
    form.type.shape = graph::ToShape(sizes);
    const graph::Override on(graph::modes.device, form.device);
    const auto placeholder = [&](const Type& type) {
      return Wrap(graph::Record(
          {.op = Op::kPlaceholder,
           .attribute = graph::Role::kSubgraphInput,
           .argument = transform_.number(),
           .tracking = IsFloat(type.dtype) ? graph::Tracking::kAlways : graph::Tracking::kNever},
          type));
    };
    if (form.storage == Storage::dense) return placeholder(form.type);
    result_.can_replay_ = false;
    return SparseStandIn(form.storage, form.type, placeholder);
  }

  Tensor NoteSeed(const Tensor& seed) {
    // The body has a generator of its own.
    if (NodeOf(seed)->argument != kTraceSeed) result_.can_replay_ = false;
    return seeds_.emplace_back(seed);
  }

  void WriteSteps(const Tensors& placeholders, const Tensors& results) {
    for (const Tensor& x : placeholders) numbers_.emplace(NodeOf(x), numbers_.size());
    for (const Tensor& seed : seeds_) draws_.emplace(NodeOf(seed), draws_.size());
    result_.draws_ = seeds_.size();
    const std::lock_guard lock(graph::GraphMutex());
    for (const auto& [count, code] : counts_) {
      result_.steps_[Visit(NodeOf(count)) - placeholders.size()].gives_sizes.push_back(code);
    }
    for (const Tensor& x : results) result_.results_.push_back(Visit(NodeOf(x)));
  }

  bool IsCaptured(const Node* node) const {
    return node->trace < transform_.number() || node->evaluated || node->op == Op::kInput;
  }

  int32_t Visit(Node* root) {
    for (std::vector<Node*> stack = {root}; !stack.empty();) {
      Node* node = stack.back();
      if (numbers_.contains(node)) {
        stack.pop_back();
        continue;
      }
      if (!IsCaptured(node)) {
        std::ranges::copy_if(node->inputs, std::back_inserter(stack),
                             [&](Node* input) { return !numbers_.contains(input); });
      }
      if (stack.back() != node) continue;
      result_.steps_.push_back(IsCaptured(node) ? Capture(node) : StepFor(node));
      numbers_.emplace(node, numbers_.size());
    }
    return numbers_.at(root);
  }

  Step Capture(Node* node) {
    auto variable = node->op == Op::kVersion ? VariableState::OwnerOf(node) : nullptr;
    if (variable == nullptr) return {.constant = Wrap(Handle(node))};
    // The body may have captured this value of it instead, or another thread written it since.
    if (variable->Current().get() != node || node->references >= 2 * graph::kHandle)
      result_.can_replay_ = false;
    return {.recipe = {.device = node->device},
            .type = node->type,
            .variable = std::move(variable),
            .tracked = node->tracked};
  }

  Step StepFor(const Node* node) {
    if (HasOwnIdentity(node) || node->trace != transform_.number()) result_.can_replay_ = false;
    const bool is_cut = !node->tracked && std::ranges::any_of(node->inputs, &Node::tracked);
    const bool is_watch =
        node->op == Op::kIdentity && node->attribute.As<graph::Alias>().is_watched;
    Step step{.recipe = {.op = node->op,
                         .attribute = node->attribute,
                         .argument = node->argument,
                         .tracking = is_watch ? graph::Tracking::kAlways
                                     : is_cut ? graph::Tracking::kNever
                                              : graph::Tracking::kInherited,
                         .device = node->device},
              .type = node->type,
              .origin = node->origin};
    if (node->detail != nullptr && result_.can_replay_) step.detail = *node->detail;
    if (draws_.contains(node)) step.seed_of = draws_[node];
    for (const Node* input : node->inputs) {
      step.inputs.push_back(numbers_.at(input));
      if (draws_.contains(input)) step.takes_draw = draws_[input];
    }
    return step;
  }

  SubgraphTrace& result_;
  graph::SizeTrace sizes_;
  graph::Transform transform_;
  graph::Override<uint64_t> in_body_{graph::modes.body, transform_.number()};
  graph::Override<bool> safe_{graph::modes.safe, false};
  graph::Override<graph::Surroundings> unguarded_{graph::surroundings, {graph::surroundings.scope}};
  NoGrad tracking_{false};
  random::Generator generator_{kTraceSeed};
  random::Using drawing_{generator_};
  Tensors seeds_;
  SeedVariation noting_{[this](const Tensor& seed) { return NoteSeed(seed); },
                        SeedVariation::kAlone};
  std::vector<DataSize> counts_;
  graph::Override<std::vector<DataSize>*> counting_{data_sizes, &counts_};
  HashMap<const Node*, int32_t> numbers_;
  HashMap<const Node*, size_t> draws_;
};

SubgraphTrace::SubgraphTrace(const MultiFunction& body, std::vector<Form> forms)
    : inputs(std::move(forms)), can_replay_(true) {
  Tracer(*this).Run(body);
  can_replay_ &= outputs.has_value();
  if (!can_replay_) steps_.clear();
}

bool SubgraphTrace::IsStale() const {
  return std::ranges::any_of(steps_, [](const Step& step) {
    if (step.variable == nullptr) return false;
    const Handle now = step.variable->Current();
    return now->type != step.type || now->tracked != step.tracked ||
           now->device != step.recipe.device;
  });
}

Tensors SubgraphTrace::Replay(const Tensors& given, graph::SizeSolver& solver) const {
  std::vector<ReservedDraw> draws(draws_);
  for (size_t i = 0; i < draws_; ++i) {
    const auto seed = std::ranges::find(steps_, i, &Step::seed_of);
    const graph::Override on(graph::modes.device,
                             seed != steps_.end() ? *seed->recipe.device : graph::kHost);
    draws[i] = NextDraw();
  }
  // Each value is dropped after its last use, or a flush on the way would store it.
  std::vector<size_t> last_uses(given.size() + steps_.size());
  for (size_t i = 0; i < steps_.size(); ++i) {
    for (const int32_t input : steps_[i].inputs) last_uses[input] = i;
  }
  for (const int32_t result : results_) last_uses[result] = steps_.size();

  Tensors values = given;
  values.reserve(last_uses.size());
  for (size_t i = 0; i < steps_.size(); ++i) {
    const Step& step = steps_[i];
    const uint64_t argument = step.takes_draw ? draws[*step.takes_draw].number
                                              : *solver(static_cast<int64_t>(step.recipe.argument));
    values.push_back(step.seed_of ? draws[*step.seed_of].seed
                                  : Record(step, values, argument, solver));
    for (const int32_t input : step.inputs) {
      if (last_uses[input] == i) values[input] = {};
    }
    for (const int64_t code : step.gives_sizes) {
      solver.Give(code, values.back().item<int64_t>(), {});
      solver.Solve();
    }
  }
  Tensors results;
  results.reserve(results_.size());
  for (const int32_t result : results_) results.push_back(values[result]);
  return results;
}

Tensor SubgraphTrace::Record(const Step& step, const Tensors& values, uint64_t argument,
                             const graph::SizeSolver& solver) {
  if (step.variable != nullptr) return Wrap(step.variable->Current());
  if (step.constant.defined()) return step.constant;
  graph::Origin origin = step.origin;
  const graph::Surroundings& outer = graph::surroundings;
  origin.in = {outer.scope, std::max(outer.watch, origin.in.watch),
               outer.thrifty || origin.in.thrifty};
  const graph::Override call(graph::current_call, origin);
  Dims sizes;
  for (const int64_t code : step.type.shape) sizes.push_back(*solver(code));
  const Type type{graph::ToShape(sizes), step.type.dtype};
  graph::CheckShape(type.shape);
  absl::InlinedVector<Node*, 3> nodes;
  for (const int32_t input : step.inputs) nodes.push_back(NodeOf(values[input]));
  std::optional<graph::Detail> detail = step.detail;
  graph::Recipe recipe = step.recipe;
  recipe.inputs = nodes;
  recipe.argument = argument;
  recipe.detail = detail ? &*detail : nullptr;
  return Wrap(graph::Record(recipe, type));
}

}  // namespace lull::internal
