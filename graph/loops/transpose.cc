// The backward loop has a copy of the body. It reads the states, small parts of them and what is
// costly to compute from stacks of the forward loop. Stacks that it turns out not to need are
// pruned with other dead code.
#include "graph/loops/transpose.h"

#include <algorithm>
#include <ranges>
#include <utility>

#include "graph/loops/region.h"
#include "kernels/hash_map.h"

namespace lull::graph {
namespace {

using Ids = HashSet<Id>;

class Transposer {
 public:
  Transposer(const BackwardPass& pass, Value loop, std::span<const Cotangent> results)
      : pass_(pass),
        program_(pass.program),
        forward_(loop),
        parts_(LoopAt(program_, loop.id())),
        results_(results),
        copies_(pass.mappers.Add(program_, std::nullopt)) {
    for (const auto& state : parts_.states) roots_.push_back(state.next);
    for (const auto& [result, cotangent] : results) roots_.push_back(result[1].id());
    region_ = RegionOf(program_, pass.mappers.free, parts_, roots_);
  }

  std::vector<Cotangent> Run(absl::FunctionRef<bool(Id)> wanted) && {
    flowing_ = ReachedFromResults(DependingOn(wanted));
    if (flowing_.empty()) return {};
    CopyBody();
    Differentiate();
    ReadFromStacks();
    return Results(EmitLoop(program_, backward_, RowsOf(forward_)));
  }

 private:
  Value At(Id id) const { return {program_, id}; }
  Id CopyOf(Id id) { return copies_.Map({&id, 1})[0]; }
  bool HasHistory(Id id) const { return program_.instructions[id].has_history != 0; }

  Ids DependingOn(absl::FunctionRef<bool(Id)> wanted) const {
    Ids found;
    const auto has = [&](Id id) { return found.contains(id); };
    for (const Id id : region_.captured) {
      if (wanted(id)) found.insert(id);
    }
    for (const auto& item : parts_.items) {
      if (wanted(item.sequence)) found.insert(item.placeholder);
    }
    for (bool grows = true; std::exchange(grows, false);) {
      for (const Id id : region_.members) {
        if (HasHistory(id) && std::ranges::any_of(program_.OperandsOf(id), has)) found.insert(id);
      }
      for (const auto& [placeholder, first, next] : parts_.states) {
        if (wanted(first) || has(next)) grows |= found.insert(placeholder).second;
      }
    }
    return found;
  }

  Ids ReachedFromResults(const Ids& among) const {
    Ids found;
    const auto add = [&](Id id) { return among.contains(id) && found.insert(id).second; };
    for (const auto& [result, cotangent] : results_) add(result[1].id());
    for (bool grows = true; std::exchange(grows, false);) {
      for (const Id id : region_.members | std::views::reverse) {
        if (found.contains(id)) std::ranges::for_each(program_.OperandsOf(id), add);
      }
      for (const auto& state : parts_.states) {
        if (found.contains(state.placeholder)) grows |= add(state.next);
      }
    }
    return found;
  }

  Id AddItem(Value sequence) {
    const Shape shape = sequence.shape();
    const Value item = LoopPlaceholder(program_, {Part(shape, 1, shape.rank()), sequence.dtype()});
    backward_.items.push_back({item.id(), sequence.id()});
    return item.id();
  }

  // Its next value is the gradient for the target.
  Id AddState(Value first, Id target) {
    const Id placeholder = LoopPlaceholder(program_, first.type()).id();
    backward_.states.push_back({placeholder, first.id(), kNone});
    targets_.push_back(target);
    return placeholder;
  }

  void CopyBody() {
    backward_ = {.index = LoopPlaceholder(program_, {{}, i64}).id(),
                 .count = Iterations(forward_).id(),
                 .reverse = !parts_.reverse,
                 .device = parts_.device};
    copies_.Bind(parts_.index, At(backward_.index));
    for (const auto& state : parts_.states) {
      copies_.Bind(state.placeholder, At(AddItem(Stack(forward_, At(state.placeholder)))));
    }
    for (const auto& item : parts_.items)
      copies_.Bind(item.placeholder, At(AddItem(At(item.sequence))));
    // An alias is where the body's backward pass stops. It has the type in which to add up.
    for (const Id id : region_.captured) {
      Value x = At(id);
      if (flowing_.contains(id)) {
        x = aliases_.emplace_back(Emit(Op::kIdentity, {CastTo(x, kernels::LaneOf(x.dtype()))}));
        receivers_.push_back(id);
      }
      copies_.Bind(id, CastTo(x, At(id).dtype()));
    }
    copies_.Map(roots_);
  }

  Value FinalCotangent(Id placeholder) const {
    Value sum;
    for (const auto& [result, cotangent] : results_) {
      if (result.op() == Op::kFinal && result[1].id() == placeholder)
        sum = sum ? sum + cotangent : cotangent;
    }
    return sum ? sum : Fill(program_, At(placeholder).type(), 0);
  }

  void Differentiate() {
    std::vector<Id> ys;
    std::vector<Id> seeds;
    // The sums so far come first, so that each part is added onto one, in place if it can be.
    for (const Value alias : aliases_) {
      ys.push_back(alias.id());
      seeds.push_back(AddState(Fill(program_, alias.type(), 0), alias.id()));
    }
    for (const auto& [placeholder, first, next] : parts_.states) {
      if (!flowing_.contains(placeholder)) continue;
      ys.push_back(CopyOf(next));
      seeds.push_back(AddState(FinalCotangent(placeholder), CopyOf(placeholder)));
      receivers_.push_back(first);
    }
    for (const auto& [result, cotangent] : results_) {
      if (result.op() != Op::kStack || !flowing_.contains(result[1].id())) continue;
      ys.push_back(CopyOf(result[1].id()));
      seeds.push_back(AddItem(cotangent));
    }
    for (const auto& [placeholder, sequence] : parts_.items) {
      if (!flowing_.contains(placeholder)) continue;
      targets_.push_back(CopyOf(placeholder));
      receivers_.push_back(sequence);
    }
    SetComputed(Gradients(pass_, ys, seeds, targets_));
  }

  void SetComputed(std::span<const Id> values) {
    for (size_t i = 0; i < backward_.states.size(); ++i) backward_.states[i].next = values[i];
    backward_.outputs.assign(values.begin() + std::ssize(backward_.states), values.end());
  }

  // Computing it again would need the whole state of each iteration, as a row of a table does.
  bool IsSmallPartOfState(Id id, const Ids& states) const {
    constexpr int64_t kMinStateBytes = 1024, kMinRatio = 4;
    const Op op = program_.instructions[id].op;
    if (op != Op::kTake && op != Op::kSlice && RulesOf(op).kind != OpKind::kReduction) return false;
    const Id whole = program_.OperandsOf(id)[0];
    return program_.TypeOf(whole).bytes() >=
               std::max(kMinStateBytes, kMinRatio * program_.TypeOf(id).bytes()) &&
           std::ranges::any_of(pass_.mappers.free.Of(program_, whole),
                               [&](Id placeholder) { return states.contains(placeholder); });
  }

  void ReadFromStacks() {
    Mapper& reading = pass_.mappers.Add(program_, std::nullopt);
    Ids states;
    for (const auto& state : parts_.states) states.insert(state.placeholder);
    // A value in an inner loop has many values in each iteration of this.
    const std::vector<Id> own = parts_.placeholders();
    Ids allowed(own.begin(), own.end());
    for (const Id outer : pass_.mappers.free.Of(program_, forward_.id())) allowed.insert(outer);
    const auto is_allowed = [&](Id placeholder) { return allowed.contains(placeholder); };
    for (const Id id : region_.members) {
      const OpRules& rules = program_.RulesAt(id);
      const bool is_costly =
          rules.worth_keeping && rules.kind == OpKind::kKernel && pass_.request.thrifty == 0;
      if ((is_costly || IsSmallPartOfState(id, states)) &&
          std::ranges::all_of(pass_.mappers.free.Of(program_, id), is_allowed))
        reading.Bind(CopyOf(id), At(AddItem(Stack(forward_, At(id)))));
    }
    SetComputed(reading.Map(backward_.computed()));
  }

  std::vector<Cotangent> Results(Value loop) const {
    std::vector<Cotangent> cotangents;
    cotangents.reserve(receivers_.size());
    for (const auto& state : backward_.states) {
      const Value receiver = At(receivers_[cotangents.size()]);
      cotangents.push_back(
          {receiver, CastTo(Final(loop, At(state.placeholder)), receiver.dtype())});
    }
    for (const Id output : backward_.outputs) {
      const Value sequence = At(receivers_[cotangents.size()]);
      cotangents.push_back({sequence, Emit(Op::kStack, sequence.type(), {loop, At(output)})});
    }
    return cotangents;
  }

  const BackwardPass& pass_;
  Program& program_;
  const Value forward_;
  const Loop<Id> parts_;
  const std::span<const Cotangent> results_;
  std::vector<Id> roots_;
  Region region_;
  Ids flowing_;  // What lies between a wanted value and a result.
  Mapper& copies_;
  std::vector<Value> aliases_;
  Loop<Id> backward_;
  // For each of its states and then each of its outputs: what that is the gradient for in the copy,
  // and outside.
  std::vector<Id> targets_, receivers_;
};

}  // namespace

std::vector<Cotangent> PullLoop(const BackwardPass& pass, Value loop,
                                std::span<const Cotangent> results,
                                absl::FunctionRef<bool(Id)> wanted) {
  return Transposer(pass, loop, results).Run(wanted);
}

}  // namespace lull::graph
