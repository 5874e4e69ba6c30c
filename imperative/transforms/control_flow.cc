// scan, while_loop and cond, which are all a kLoop.
#include "lull/control_flow.h"

#include <algorithm>
#include <array>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "graph/base/settings.h"
#include "graph/flush/end_of_trace.h"
#include "graph/nodes/branch_inputs.h"
#include "graph/nodes/trace.h"
#include "graph/program/loop.h"
#include "imperative/core/promotion.h"
#include "imperative/core/record.h"
#include "imperative/ops/random.h"
#include "lull/runtime.h"

namespace lull {

using namespace internal;

namespace {

int Deeper() {
  // Planning recurses over the nesting.
  constexpr int kMaxNesting = 1000;
  if (graph::tracing.loops == kMaxNesting) {
    internal::Fail<ScopeError>("loops and branches nest at most ", kMaxNesting,
                               " deep; is there a recursion without an end?");
  }
  return graph::tracing.loops + 1;
}

// With its device, if the other's differs.
std::string Describe(const Tensor& x, const Tensor& other) {
  return graph::Text(DTypeOf(x), " ", ShapeOf(x),
                     x.device() != other.device() ? graph::Text(" on ", x.device()) : "");
}

bool AreAlike(const Tensor& a, const Tensor& b) {
  return DTypeOf(a) == DTypeOf(b) && NodeOf(a)->device == NodeOf(b)->device &&
         RequireEqual(ShapeOf(a), ShapeOf(b));
}

void CheckDefined(const Tensors& tensors, const char* what) {
  for (size_t i = 0; i < tensors.size(); ++i) {
    if (!tensors[i].defined()) Fail<ValueError>(what, " ", i, " is undefined");
  }
}

void CheckStateCount(size_t count, const Tensors& returned) {
  if (returned.size() != count)
    Fail<ValueError>("there are ", count, " states, but the body returned ", returned.size());
}

template <class Function, class... Arguments>
auto Invoke(const Function& function, const Arguments&... arguments) {
  if (!function) Fail<ValueError>("a function is empty");
  const OutsideCall outside;
  return function(arguments...);
}

Tensor Truth(const Tensor& test) {
  if (!RequireEqual(graph::CountOf(ShapeOf(test)), 1)) {
    Fail<ShapeError>("the test must have one element, but its shape is ", ShapeOf(test));
  }
  const graph::Override on(graph::modes.device, NodeOf(test)->device);
  return Reshape(DTypeOf(test) == boolean ? test : test != 0, {});
}

Tensor OnHost(Size count) {
  const graph::Override on(graph::modes.device, graph::kHost);
  return ScalarOf(count, i64);
}

Tensors All(const WhileResult& result) {
  Tensors all = result.outputs;
  all.insert(all.end(), result.states.begin(), result.states.end());
  if (result.iterations.defined()) all.push_back(result.iterations);
  return all;
}

// A kLoop that is being recorded.
class LoopRecorder {
 public:
  LoopRecorder() { parts_.index = Placeholder({{}, i64}, graph::kHost, nullptr); }

  Node* index() const { return parts_.index; }

  // Not seed + index, or the next seed's draws would be this one's, an iteration later.
  Tensor SeedOfIteration(const Tensor& seed) const {
    const Tensor own = Wrap(
        graph::Record({.op = Op::kAdd,
                       .inputs = std::array{NodeOf(seed * int64_t{0x5851f42d4c957f2d}), index()},
                       .device = NodeOf(seed)->device}));
    return (own + 1) * int64_t{0x2545f4914f6cdd1d};
  }

  // These return the placeholders.
  Tensors AddStates(const Tensors& firsts) {
    Tensors placeholders;
    for (const Tensor& first : firsts) {
      Node* const node = Hold(first);
      parts_.states.push_back({Placeholder(node->type, node->device, node), node});
      placeholders.push_back(Wrap(Handle(parts_.states.back().placeholder)));
    }
    return placeholders;
  }

  Tensors AddItems(const Tensors& sequences) {
    Tensors placeholders;
    for (const Tensor& sequence : sequences) {
      Node* const node = Hold(sequence);
      const auto& [shape, dtype] = node->type;
      parts_.items.push_back(
          {Placeholder({graph::Part(shape, 1, shape.rank()), dtype}, node->device, node), node});
      placeholders.push_back(Wrap(Handle(parts_.items.back().placeholder)));
    }
    return placeholders;
  }

  void SetTest(const Tensor& test) { parts_.test = {Hold(test)}; }

  // The iterations are undefined unless there is a test.
  WhileResult Close(const LoopResult& body, const Tensor& count, Size rows, DeviceIndex device) {
    SetNext(body.states);
    CheckDefined(body.outputs, "the body's output");
    parts_.outputs = NodesOf(body.outputs);
    if (!parts_.test.empty() || rows.code() == 0) KeepFailuresInside(body);
    parts_.count = NodeOf(count);
    parts_.device = device;
    const std::vector<Node*> operands = parts_.operands();
    tracking_ = transform_.UsesOuterHistory(operands, parts_.placeholders())
                    ? graph::Tracking::kInherited
                    : graph::Tracking::kNever;
    const int64_t bound = rows.known() ? std::min(rows.code(), graph::kMaxLoopRows) : rows.code();
    const auto siblings = std::make_shared<std::vector<graph::WeakNode>>();
    graph::Detail detail = graph::LoopDetail{siblings};
    loop_ = graph::Record({.op = Op::kLoop,
                           .inputs = operands,
                           .attribute = parts_.attribute(),
                           .argument = transform_.number(),
                           .detail = &detail,
                           .device = graph::kHost},
                          {{bound}, f32});

    WhileResult result;
    for (Node* output : parts_.outputs) {
      const Type type{graph::WithAxis(output->type.shape, 0, rows), output->type.dtype};
      graph::CheckShape(type.shape);
      if (bound != rows.code()) Fail<ShapeError>("an output cannot have ", rows, " rows");
      result.outputs.push_back(
          Result(Op::kStack, std::array{loop_.get(), output}, type, output->device));
    }
    for (const auto& [placeholder, first, next] : parts_.states) {
      result.states.push_back(
          Result(Op::kFinal, std::array{loop_.get(), placeholder}, first->type, first->device));
    }
    if (!parts_.test.empty()) {
      result.iterations =
          MoveTo(Result(Op::kIterations, std::array{loop_.get()}, {{}, i64}, graph::kHost), device);
    }
    for (Node* node : NodesOf(All(result))) siblings->emplace_back(node);
    return result;
  }

 private:
  Node* Hold(const Tensor& x) { return NodeOf(held_.emplace_back(x)); }

  // It is not yet known whether a later iteration will give it something tracked.
  Node* Placeholder(const Type& type, DeviceIndex device, const Node* source) {
    const bool tracked = IsDifferentiable(type.dtype) && !graph::modes.no_grad;
    return Hold(Wrap(graph::Record(
        {.op = Op::kPlaceholder,
         .attribute = graph::Role::kLoopValue,
         .argument = transform_.number(),
         .tracking = tracked ? graph::Tracking::kAlways : graph::Tracking::kNever,
         .device = device,
         .least_depth = tracked ? std::max(transform_.leaf_depth(), source->depth + 1) : 0},
        type)));
  }

  // For a loop that may have no iteration. Under DebugMode, any op can fail.
  void KeepFailuresInside(const LoopResult& body) const {
    const std::vector<Node*> computed = NodesOf(All({body.outputs, body.states}));
    if (graph::CurrentDebugLevel() == graph::DebugLevel::kOff)
      return graph::PinChecksToLoop(computed, index());
    graph::PinToBranch(computed, index(), index()->trace);
  }

  void SetNext(const Tensors& states) {
    CheckStateCount(parts_.states.size(), states);
    CheckDefined(states, "the body's state");
    for (size_t i = 0; i < states.size(); ++i) {
      const Tensor first = Wrap(Handle(parts_.states[i].first));
      if (!AreAlike(first, states[i])) {
        Fail<ShapeError>("state ", i, " is ", Describe(first, states[i]),
                         ", but the body makes it ", Describe(states[i], first),
                         graph::modes.autocast.dtype && DTypeOf(first) != DTypeOf(states[i])
                             ? ". Autocast is on: convert it with to"
                             : "");
      }
      parts_.states[i].next = NodeOf(states[i]);
    }
  }

  Tensor Result(Op op, std::span<Node* const> inputs, const Type& type, DeviceIndex device) const {
    return Wrap(graph::Record({.op = op,
                               .inputs = inputs,
                               .argument = transform_.number(),
                               .tracking = tracking_,
                               .device = device},
                              type));
  }

  graph::Override<int> depth_{graph::tracing.loops, Deeper()};
  graph::Transform transform_;
  graph::Override<uint64_t> in_body_{graph::tracing.body, transform_.number()};
  Tensors held_;
  graph::LoopOp<Node*> parts_;
  graph::Tracking tracking_ = graph::Tracking::kNever;
  Handle loop_;
};

// Sees to the derivatives that were recorded inside.
template <class Record>
WhileResult Settled(const Record& record) {
  const graph::Transform transform;
  WhileResult result = record();
  graph::SettleDerivatives(transform, NodesOf(All(result)));
  return result;
}

Size LengthOf(const Tensors& sequences) {
  if (sequences.empty())
    Fail<ValueError>("it needs a sequence, for its length; for_loop takes a count");
  CheckDefined(sequences, "sequence");
  for (const Tensor& sequence : sequences) {
    if (ShapeOf(sequence).rank() == 0)
      Fail<ShapeError>("a sequence needs an axis, but its shape is ()");
    if (!RequireEqual(ShapeOf(sequence)[0], ShapeOf(sequences[0])[0])) {
      Fail<ShapeError>("the sequences must have one length, but have shapes ",
                       ShapeOf(sequences[0]), " and ", ShapeOf(sequence));
    }
  }
  return ShapeOf(sequences[0])[0];
}

void CheckBranches(const Tensors& then, const Tensors& otherwise) {
  if (then.size() != otherwise.size()) {
    Fail<ValueError>("the branches must return as many tensors, but return ", then.size(), " and ",
                     otherwise.size());
  }
  for (size_t i = 0; i < then.size(); ++i) {
    if (AreAlike(then[i], otherwise[i])) continue;
    Fail<ShapeError>("the branches must agree, but their result ", i, " is ",
                     Describe(then[i], otherwise[i]), " and ", Describe(otherwise[i], then[i]));
  }
}

// A loop of one iteration or none, which replaces the results so far. At first those are zeros.
Tensors Branch(const std::function<Tensors()>& function, const Tensor& taken,
               std::optional<Tensors> so_far) {
  LoopRecorder loop;
  const Tensors results = Invoke(function);
  CheckDefined(results, "a branch's result");
  graph::PinToBranch(NodesOf(results), loop.index(), loop.index()->trace);
  if (so_far) {
    CheckBranches(*so_far, results);
  } else {
    so_far.emplace();
    for (const Tensor& result : results)
      so_far->push_back(zeros(ShapeOf(result), result.options()));
  }
  loop.AddStates(*so_far);
  return loop
      .Close({{}, results}, taken, 1, results.empty() ? graph::kHost : NodeOf(results[0])->device)
      .states;
}

}  // namespace

LoopResult scan(const std::function<LoopResult(const Tensors&, const Tensors&)>& body,
                const Tensors& sequences, const Tensors& states, Location location) {
  const Call call("scan", location);
  const Size length = LengthOf(sequences);
  CheckDefined(states, "state");
  WhileResult result = Settled([&] {
    LoopRecorder loop;
    const SeedVariation seeds([&](const Tensor& seed) { return loop.SeedOfIteration(seed); });
    const Tensors items = loop.AddItems(sequences);
    return loop.Close(Invoke(body, items, loop.AddStates(states)), OnHost(length), length,
                      graph::kHost);
  });
  return {std::move(result.outputs), std::move(result.states)};
}

LoopResult for_loop(int64_t count,
                    const std::function<LoopResult(const Tensor&, const Tensors&)>& body,
                    const Tensors& states, Location location) {
  const Call call("for_loop", location);
  if (count < 0) Fail<ValueError>("the count cannot be negative, but is ", count);
  CheckDefined(states, "state");
  // A sequence of the indices would take memory in proportion to the count.
  Tensors counted = states;
  counted.push_back(zeros({}, states.empty() ? Options(i64) : Options(i64, states[0].device())));
  WhileResult result = Settled([&] {
    LoopRecorder loop;
    const SeedVariation seeds([&](const Tensor& seed) { return loop.SeedOfIteration(seed); });
    Tensors current = loop.AddStates(counted);
    const Tensor index = current.back();
    current.pop_back();
    LoopResult next = Invoke(body, index, current);
    CheckStateCount(states.size(), next.states);
    next.states.push_back(index + 1);
    return loop.Close(next, OnHost(count), count, graph::kHost);
  });
  result.states.pop_back();
  return {std::move(result.outputs), std::move(result.states)};
}

WhileResult while_loop(const std::function<Tensor(const Tensors&)>& test,
                       const std::function<LoopResult(const Tensors&)>& body, const Tensors& states,
                       int64_t max_iterations, Location location) {
  const Call call("while_loop", location);
  if (max_iterations < 0)
    Fail<ValueError>("max_iterations cannot be negative, but is ", max_iterations);
  CheckDefined(states, "state");
  return Settled([&] {
    LoopRecorder loop;
    const SeedVariation seeds([&](const Tensor& seed) { return loop.SeedOfIteration(seed); });
    const Tensors placeholders = loop.AddStates(states);
    const Tensor holds = Invoke(test, placeholders);
    if (!holds.defined()) Fail<ValueError>("the test's result is undefined");
    loop.SetTest(Truth(holds));
    return loop.Close(Invoke(body, placeholders), OnHost(max_iterations), max_iterations,
                      NodeOf(holds)->device);
  });
}

Tensors cond(Input test, const std::function<Tensors()>& then,
             const std::function<Tensors()>& otherwise) {
  const Call call("cond", test.location());
  return Settled([&] {
           const Tensor taken = Cast(MoveTo(Truth(test.tensor()), graph::kHost), i64);
           Tensors results = Branch(then, taken, std::nullopt);
           return WhileResult{.states = Branch(otherwise, 1 - taken, std::move(results))};
         })
      .states;
}

}  // namespace lull
