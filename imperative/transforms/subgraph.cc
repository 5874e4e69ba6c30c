// Subgraph: which trace to use, and what is known of its inputs and outputs.
#include "lull/subgraph.h"

#include <algorithm>
#include <memory>
#include <mutex>
#include <ostream>
#include <utility>
#include <vector>

#include "imperative/transforms/subgraph_trace.h"
#include "lull/runtime.h"

namespace lull {

struct internal::SubgraphState {
  // All that a trace depends on.
  struct Key {
    std::vector<TensorSpec> inputs;
    DType default_dtype = graph::DefaultDType();
    DeviceIndex device = graph::modes.device;
    graph::Rounding autocast = graph::modes.autocast;

    bool operator==(const Key&) const = default;
  };

  // Its sizes are those that were declared.
  std::shared_ptr<const SubgraphTrace> TraceFor(std::vector<TensorSpec> specs) {
    for (size_t i = 0; i < specs.size(); ++i) {
      Shape& shape = specs[i].type.shape;
      shape = declared[i].shape.value_or(graph::ToShape(Dims(shape.rank(), unknown)));
    }
    const Key key{specs};
    const std::lock_guard lock(mutex);
    std::erase_if(traces, [](const auto& entry) { return entry.second->IsStale(); });
    const auto found =
        std::ranges::find_if(traces, [&](const auto& entry) { return entry.first == key; });
    if (found != traces.end()) return found->second;
    auto trace = std::make_shared<const SubgraphTrace>(body, std::move(specs));
    return traces.emplace_back(key, std::move(trace)).second;
  }

  const MultiFunction body;
  const std::vector<Spec> declared;
  std::recursive_mutex mutex;
  std::vector<std::pair<Key, std::shared_ptr<const SubgraphTrace>>> traces;
};

using namespace internal;

namespace {

using Specs = std::vector<Spec>;

bool HasAllSizes(const Spec& spec) {
  return spec.shape && std::ranges::count(*spec.shape, unknown) == 0;
}
bool IsComplete(const Spec& spec) { return HasAllSizes(spec) && spec.dtype && spec.storage; }
bool CanBeTraced(const Spec& spec) { return spec.shape && spec.dtype; }

void CheckSpecs(const Specs& specs) {
  for (const Spec& spec : specs) {
    if (!spec.shape) continue;
    Dims sizes = kernels::ToDims(*spec.shape);
    std::ranges::replace(sizes, unknown, 1);
    graph::CheckShape(graph::ToShape(sizes));
  }
}

template <class T>
bool Merge(std::optional<T>& into, const std::optional<T>& other) {
  if (!into) into = other;
  return !other || into == other;
}

// Empty if they conflict.
std::optional<Spec> Merged(Spec a, const Spec& b) {
  if (!Merge(a.dtype, b.dtype) || !Merge(a.storage, b.storage)) return std::nullopt;
  if (!a.shape || !b.shape) return Merge(a.shape, b.shape), a;
  if (a.shape->rank() != b.shape->rank()) return std::nullopt;
  Dims sizes = kernels::ToDims(*a.shape);
  for (int axis = 0; axis < b.shape->rank(); ++axis) {
    const int64_t other = (*b.shape)[axis];
    if (sizes[axis] == unknown) sizes[axis] = other;
    if (other != unknown && other != sizes[axis]) return std::nullopt;
  }
  a.shape = graph::ToShape(sizes);
  return a;
}

// `how` says where the first come from.
Specs Merged(Specs specs, const Specs& given, const char* what, const char* how) {
  if (given.empty()) return specs;
  if (given.size() != specs.size()) {
    Fail<ValueError>("the body has ", specs.size(), " ", what, "s, but ", given.size(),
                     " are given");
  }
  for (size_t i = 0; i < specs.size(); ++i) {
    const std::optional<Spec> both = Merged(specs[i], given[i]);
    if (!both)
      Fail<ShapeError>(what, " ", i, " is ", how, " ", specs[i], ", but is given as ", given[i]);
    specs[i] = *both;
  }
  return specs;
}

void GiveSizes(graph::SizeSolver& solver, const std::vector<TensorSpec>& traced, const Specs& specs,
               const char* what) {
  for (int i = 0; i < std::ssize(specs); ++i) {
    for (int axis = 0; specs[i].shape && axis < specs[i].shape->rank(); ++axis) {
      const int64_t size = (*specs[i].shape)[axis];
      if (size != unknown) solver.Give(traced[i].type.shape[axis], size, {what, i, axis});
    }
  }
}

Specs SpecsOf(const std::vector<TensorSpec>& traced, const graph::SizeSolver& solver) {
  Specs specs;
  for (const auto& [type, storage, device] : traced) {
    Dims sizes;
    for (const int64_t code : type.shape) sizes.push_back(solver(code).value_or(unknown));
    specs.push_back({graph::ToShape(sizes), type.dtype, storage});
  }
  return specs;
}

// They have their ranks and types. Storage that is unknown is dense.
std::vector<TensorSpec> TensorSpecsOf(const Specs& inputs) {
  std::vector<TensorSpec> specs;
  specs.reserve(inputs.size());
  for (const auto& [shape, dtype, storage] : inputs)
    specs.push_back({{*shape, *dtype}, storage.value_or(Storage::dense), graph::modes.device});
  return specs;
}

Signature Solve(SubgraphState& state, const Signature& known) {
  const std::vector<TensorSpec> specs = TensorSpecsOf(known.inputs);
  std::shared_ptr<const SubgraphTrace> trace = state.TraceFor(specs);
  if (trace->peeked()) {
    if (!std::ranges::all_of(known.inputs, HasAllSizes)) return known;
    trace = std::make_shared<const SubgraphTrace>(state.body, specs);
    if (!trace->outputs) return known;
  }
  graph::SizeSolver solver(trace->rules);
  GiveSizes(solver, trace->inputs, known.inputs, "input");
  solver.Solve();
  // For all but the sizes that are still open.
  Merged(SpecsOf(*trace->outputs, graph::SizeSolver(trace->rules)), known.outputs, "output",
         "by the body");
  GiveSizes(solver, *trace->outputs, known.outputs, "output");
  solver.Solve();
  Signature result{SpecsOf(trace->inputs, solver), SpecsOf(*trace->outputs, solver)};
  result.complete = std::ranges::all_of(result.inputs, IsComplete) &&
                    std::ranges::all_of(result.outputs, IsComplete);
  return result;
}

// Promotion and the fall back to dense storage cannot be run backwards. So inputs try the type and
// the storage of an output, which holds if the body then gives that.
std::optional<Signature> SolveLike(const Spec& output, SubgraphState& state,
                                   const Signature& known) {
  Signature guess = known;
  for (Spec& input : guess.inputs) {
    if (!input.dtype) input.dtype = output.dtype;
    const bool can_be_sparse = input.shape && output.shape
                                   ? input.shape->rank() == output.shape->rank()
                                   : input.shape && input.shape->rank() > 0;
    if (!input.storage && can_be_sparse && output.storage != Storage::dense)
      input.storage = output.storage;
  }
  if (guess.inputs == known.inputs || !std::ranges::all_of(guess.inputs, CanBeTraced))
    return std::nullopt;
  try {
    return Solve(state, guess);
  } catch (const ShapeError&) {
    // If only the sizes are at fault, that is the answer.
    for (Spec& spec : guess.outputs) spec.shape.reset();
    try {
      Solve(state, guess);
    } catch (const ShapeError&) {
      return std::nullopt;
    }
    throw;
  }
}

}  // namespace

std::ostream& operator<<(std::ostream& out, const Spec& spec) {
  spec.dtype ? out << *spec.dtype : out << "?";
  out << (spec.shape ? " (" : " ?");
  for (int axis = 0; spec.shape && axis < spec.shape->rank(); ++axis) {
    const int64_t size = (*spec.shape)[axis];
    out << (axis > 0 ? ", " : "") << (size == unknown ? "?" : std::to_string(size));
  }
  if (spec.shape) out << (spec.shape->rank() == 1 ? ",)" : ")");
  return spec.storage ? out << " " << *spec.storage : out << " ?";
}

Spec spec_of(Input x) {
  const Call call("spec_of", x);
  Dims sizes = kernels::ToDims(ShapeOf(x));
  std::ranges::replace_if(sizes, [](Size size) { return !size.known(); }, unknown);
  return {graph::ToShape(sizes), DTypeOf(x), x.tensor().storage()};
}

Subgraph::Subgraph(MultiFunction body, const std::vector<Spec>& inputs, Location location) {
  const Call call("Subgraph", location);
  if (!body) Fail<ValueError>("the body is empty");
  CheckSpecs(inputs);
  state_ = std::make_shared<SubgraphState>(std::move(body), inputs);
  if (std::ranges::all_of(inputs, CanBeTraced)) Solve(*state_, {inputs});
}

Signature Subgraph::infer(const Signature& known, Location location) const {
  const Call call("Subgraph::infer", location);
  CheckSpecs(known.inputs);
  CheckSpecs(known.outputs);
  const Signature all{Merged(state_->declared, known.inputs, "input", "declared as"),
                      known.outputs};
  for (const Spec& output : all.outputs) {
    if (std::optional<Signature> result = SolveLike(output, *state_, all))
      return *std::move(result);
  }
  return std::ranges::all_of(all.inputs, CanBeTraced) ? Solve(*state_, all) : all;
}

TraceView Subgraph::view(Location location) const {
  const Call call("Subgraph::view", location);
  if (!std::ranges::all_of(state_->declared, CanBeTraced))
    Fail<ValueError>("each input must be declared with its rank and type");
  return SubgraphTrace(state_->body, TensorSpecsOf(state_->declared), /*for_view=*/true).View();
}

Tensors Subgraph::operator()(const Tensors& inputs, Location location) const {
  const Call call("Subgraph", location);
  if (inputs.size() != state_->declared.size()) {
    Fail<ValueError>("the body has ", state_->declared.size(), " inputs, but ", inputs.size(),
                     " are given");
  }
  std::vector<TensorSpec> specs;
  Specs given;
  for (const Tensor& input : inputs) {
    specs.push_back(SpecOf(input));
    given.push_back(spec_of(input));
  }
  Merged(state_->declared, given, "input", "declared as");
  // In another's body, it becomes a part of that trace.
  const auto trace =
      graph::SizeTrace::Current() == nullptr ? state_->TraceFor(std::move(specs)) : nullptr;
  if (trace == nullptr || !trace->can_replay()) {
    for (size_t i = 0; i < inputs.size(); ++i) {
      const std::optional<Shape>& shape = state_->declared[i].shape;
      for (int axis = 0; shape && axis < shape->rank(); ++axis) {
        if ((*shape)[axis] != unknown) RequireEqual(ShapeOf(inputs[i])[axis], (*shape)[axis]);
      }
    }
    const OutsideCall outside;
    return state_->body(inputs);
  }
  graph::SizeSolver solver(trace->rules);
  GiveSizes(solver, trace->inputs, given, "input");
  solver.Solve();
  return trace->Replay(inputs, solver);
}

}  // namespace lull
