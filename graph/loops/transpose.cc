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
  Transposer(const BackwardPass& pass, Value loop, std::span<const Seed> results,
             absl::FunctionRef<Slope(Id)> slope_of)
      : pass_(pass),
        program_(pass.program),
        forward_(loop),
        parts_(LoopAt(program_, loop.id())),
        results_(results),
        slope_of_(slope_of),
        copies_(pass.mappers.Add(program_, std::nullopt)) {
    for (const auto& state : parts_.states) roots_.push_back(state.next);
    for (const auto& [result, cotangent] : results) roots_.push_back(At(result)[1].id());
    region_ = RegionOf(program_, pass.mappers.free, parts_, roots_);
  }

  std::vector<Seed> Run(absl::FunctionRef<bool(Id)> wanted) && {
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
    for (const auto& [result, cotangent] : results_) add(At(result)[1].id());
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

  // Its next value is the gradient for the target. It has tags throughout if that wants them.
  Cotangent AddState(Cotangent first, Target target) {
    const Value placeholder = LoopPlaceholder(program_, first.value.type());
    const bool tagged = target.slope != Slope::kBounded;
    backward_.states.push_back(
        {placeholder.id(), (tagged ? Tagged(first) : first).value.id(), kNone});
    targets_.push_back(target);
    return {placeholder, tagged};
  }

  Cotangent NoneOf(const Type& type, Slope slope) const {
    const bool tagged = slope != Slope::kBounded;
    return {Fill(program_, type, Unselected(tagged)), tagged};
  }

  void CopyBody() {
    backward_ = {.index = LoopPlaceholder(program_, {{}, i64}).id(),
                 .count = Iterations(forward_).id(),
                 .reverse = !parts_.reverse,
                 .device = parts_.device};
    copies_.Bind(parts_.index, At(backward_.index));
    for (const auto& state : parts_.states) {
      // A state that is only passed on is the same in each iteration, and needs no stack.
      copies_.Bind(state.placeholder, state.next == state.placeholder
                                          ? Emit(Op::kIdentity, {At(state.first)})
                                          : At(AddItem(Stack(forward_, At(state.placeholder)))));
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

  Cotangent FinalCotangent(Id placeholder, Slope slope) const {
    Cotangent sum;
    for (const auto& [result, cotangent] : results_) {
      if (At(result).op() == Op::kFinal && At(result)[1].id() == placeholder)
        sum = Plus(sum, cotangent);
    }
    return sum ? CastTo(sum, At(placeholder).dtype()) : NoneOf(At(placeholder).type(), slope);
  }

  void Differentiate() {
    std::vector<Seed> seeds;
    // The sums so far come first, so that each part is added onto one, in place if it can be.
    for (size_t i = 0; i < aliases_.size(); ++i) {
      const Target alias{aliases_[i].id(), slope_of_(receivers_[i])};
      seeds.push_back({alias.id, AddState(NoneOf(aliases_[i].type(), alias.slope), alias)});
    }
    // A state's cotangent goes on through the whole body again.
    const Slope slope = slope_of_(forward_.id());
    for (const auto& [placeholder, first, next] : parts_.states) {
      if (!flowing_.contains(placeholder)) continue;
      seeds.push_back({CopyOf(next),
                       AddState(FinalCotangent(placeholder, slope), {CopyOf(placeholder), slope})});
      receivers_.push_back(first);
    }
    for (const auto& [result, cotangent] : results_) {
      if (At(result).op() != Op::kStack || !flowing_.contains(At(result)[1].id())) continue;
      seeds.push_back(
          {CopyOf(At(result)[1].id()), {At(AddItem(cotangent.value)), cotangent.tagged}});
    }
    for (const auto& [placeholder, sequence] : parts_.items) {
      if (!flowing_.contains(placeholder)) continue;
      targets_.push_back({CopyOf(placeholder), slope_of_(sequence)});
      receivers_.push_back(sequence);
    }
    gradients_ = Gradients(pass_, seeds, targets_);
    std::vector<Id> computed;
    for (size_t i = 0; i < gradients_.size(); ++i) {
      if (i < backward_.states.size() && targets_[i].slope != Slope::kBounded)
        gradients_[i] = Tagged(gradients_[i]);
      computed.push_back(gradients_[i].value.id());
    }
    SetComputed(computed);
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

  std::vector<Seed> Results(Value loop) const {
    std::vector<Seed> results;
    const size_t states = backward_.states.size();
    for (size_t i = 0; i < receivers_.size(); ++i) {
      const Type type = At(receivers_[i]).type();
      const Cotangent all =
          i < states ? Cotangent{Final(loop, At(backward_.states[i].placeholder)),
                                 targets_[i].slope != Slope::kBounded}
                     : Cotangent{Emit(Op::kStack, type, {loop, At(backward_.outputs[i - states])}),
                                 gradients_[i].tagged};
      results.push_back({receivers_[i], CastTo(all, type.dtype)});
    }
    return results;
  }

  const BackwardPass& pass_;
  Program& program_;
  const Value forward_;
  const Loop<Id> parts_;
  const std::span<const Seed> results_;
  const absl::FunctionRef<Slope(Id)> slope_of_;
  std::vector<Id> roots_;
  Region region_;
  Ids flowing_;  // What lies between a wanted value and a result.
  Mapper& copies_;
  std::vector<Value> aliases_;
  Loop<Id> backward_;
  // For each of its states and then each of its outputs: what that is the gradient for in the copy,
  // that gradient, and what it is for outside.
  std::vector<Target> targets_;
  std::vector<Cotangent> gradients_;
  std::vector<Id> receivers_;
};

}  // namespace

std::vector<Seed> PullLoop(const BackwardPass& pass, Value loop, std::span<const Seed> results,
                           absl::FunctionRef<bool(Id)> wanted,
                           absl::FunctionRef<Slope(Id)> slope_of) {
  return Transposer(pass, loop, results, slope_of).Run(wanted);
}

}  // namespace lull::graph
