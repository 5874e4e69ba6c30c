// The backward loop has a copy of the body. It reads the states, small parts of them and what is
// costly to compute from stacks of the forward loop. Stacks that it turns out not to need are
// pruned with other dead code.
#include "graph/transforms/transpose_loop.h"

#include <algorithm>
#include <ranges>
#include <utility>

#include "graph/program/footprint.h"
#include "graph/program/ops/matrices.h"
#include "graph/program/region.h"
#include "kernels/memory/hash_map.h"

namespace lull::graph {
namespace {

using Ids = HashSet<Id>;

// Whether it runs once for each row of its stacks, and more than once.
bool IsScan(Value loop) {
  Value count(loop.program(), LoopAt(loop.program(), loop.id()).count);
  while (count.op() == Op::kGate) count = count[0];
  return !loop.Attr<LoopSpec>().has_test && count.op() == Op::kFill && RowsOf(loop) > 1;
}

// Matrices with as many rows, for the product of a's transpose and b.
struct Factors {
  Value a, b;
  Matmul matmul;
};

// Whether it is a product of matrices that are much smaller together than it is.
bool IsOuterProduct(Value y) {
  return y.op() == Op::kMatmul && y.shape().rank() == 2 &&
         IsSmallPart(y[0].type().bytes() + y[1].type().bytes(), y.type().bytes());
}

Factors FactorsOf(Value product) {
  const auto transposed = [](Value x) {
    return x.op() == Op::kTranspose && x.Attr<Order>() != kRowMajor ? x[0] : Transposed(x);
  };
  return {transposed(product[0]),
          product.Attr<Matmul>().transposes_b ? transposed(product[1]) : product[1],
          {product.dtype(), false, product.Attr<Matmul>().tf32}};
}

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
    const Id first_copy = program_.size();
    CopyBody();
    Differentiate();
    ReadFromStacks(first_copy);
    if (MayKeepMore() && IsScan(forward_)) DeferProducts();
    return Results(EmitLoop(program_, backward_, RowsOf(forward_)));
  }

 private:
  Value At(Id id) const { return {program_, id}; }
  Id CopyOf(Id id) { return copies_.Map({&id, 1})[0]; }
  bool HasHistory(Id id) const { return program_.instructions[id].has_history != 0; }

  bool MayKeepMore() const { return pass_.request.auto_checkpoint == 0; }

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

  bool IsReadInParts(Id captured) const {
    return kernels::SizeOf(At(captured).dtype()) == 2 &&
           std::ranges::any_of(region_.members, [&](Id id) {
             return program_.RulesAt(id).pull_onto != nullptr &&
                    program_.OperandsOf(id)[0] == captured;
           });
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
        // A cast of a table would make the gradient for each part as large as the whole.
        if (!IsReadInParts(id)) x = CastTo(x, kernels::LaneOf(x.dtype()));
        x = aliases_.emplace_back(Emit(Op::kIdentity, {x}));
        receivers_.push_back(id);
      }
      copies_.Bind(id, CastTo(x, At(id).dtype()));
    }
    copies_.Map(roots_);
  }

  Cotangent FinalCotangent(Target state) const {
    Cotangent sum;
    for (const auto& [result, cotangent] : results_) {
      if (At(result).op() == Op::kFinal && At(result)[1].id() == state.id)
        sum = Plus(sum, cotangent);
    }
    const Type type{At(state.id).shape(), state.is_wide ? f32 : At(state.id).dtype()};
    return sum ? CastTo(sum, type.dtype) : NoneOf(type, state.slope);
  }

  void Differentiate() {
    std::vector<Seed> seeds;
    // The sums so far come first, so that each part is added onto one, in place if it can be.
    for (size_t i = 0; i < aliases_.size(); ++i) {
      const Type type{aliases_[i].shape(), kernels::LaneOf(aliases_[i].dtype())};
      const Target alias{aliases_[i].id(), slope_of_(receivers_[i]),
                         /*is_wide=*/type != aliases_[i].type()};
      seeds.push_back({alias.id, AddState(NoneOf(type, alias.slope), alias)});
    }
    // A state's cotangent goes on through the whole body again.
    const Slope slope = slope_of_(forward_.id());
    for (const auto& [placeholder, first, next] : parts_.states) {
      if (!flowing_.contains(placeholder)) continue;
      const bool is_wide = IsNarrowTable(At(next));
      seeds.push_back({CopyOf(next), AddState(FinalCotangent({placeholder, slope, is_wide}),
                                              {CopyOf(placeholder), slope, is_wide})});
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
      if (targets_[i].is_wide) gradients_[i] = CastTo(gradients_[i], f32);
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

  // Binds each copy to what it is a copy of.
  Mapper& Originals() {
    Mapper& originals = pass_.mappers.Add(program_, std::nullopt);
    for (const std::vector<Id>& ids : {parts_.placeholders(), region_.captured, region_.members}) {
      for (const Id id : ids) {
        if (CopyOf(id) != id) originals.Bind(CopyOf(id), At(id));
      }
    }
    return originals;
  }

  void ReadFromStacks(Id first_copy) {
    const Id end_of_copy = program_.size();
    Mapper& reading = pass_.mappers.Add(program_, std::nullopt);
    Ids states;
    for (const auto& state : parts_.states) states.insert(state.placeholder);
    // A value in an inner loop has many values in each iteration of this.
    const std::vector<Id> own = parts_.placeholders();
    Ids allowed(own.begin(), own.end());
    for (const Id outer : pass_.mappers.free.Of(program_, forward_.id())) allowed.insert(outer);
    const auto is_allowed = [&](Id placeholder) { return allowed.contains(placeholder); };
    Ids inner_scans;  // Their copies.
    for (const Id id : region_.members) {
      const OpRules& rules = program_.RulesAt(id);
      const bool is_costly = rules.worth_keeping && rules.kind == OpKind::kKernel && MayKeepMore();
      const bool is_scan = rules.op == Op::kLoop && MayKeepMore() && IsScan(At(id));
      if (!(is_costly || is_scan || IsSmallPartOfState(id, states)) ||
          !std::ranges::all_of(pass_.mappers.free.Of(program_, id), is_allowed))
        continue;
      if (is_scan) {
        inner_scans.insert(CopyOf(id));
      } else {
        reading.Bind(CopyOf(id), At(AddItem(Stack(forward_, At(id)))));
      }
    }
    // An inner scan would otherwise run again for each loop around it. Its results include the
    // stacks that its own backward loop reads.
    if (!inner_scans.empty()) {
      Mapper& originals = Originals();
      for (Id id = first_copy; id < end_of_copy; ++id) {
        if (IsLoopResult(At(id).op()) && inner_scans.contains(At(id)[0].id()))
          reading.Bind(id, At(AddItem(Stack(forward_, originals.CopyOf(id)))));
      }
    }
    SetComputed(reading.Map(backward_.computed()));
  }

  // A captured weight's gradient would get a term as large as the weight in each iteration. One
  // product over stacks of the terms' thin factors gives their sum.
  void DeferProducts() {
    deferred_.resize(aliases_.size());
    for (size_t i = 0; i < aliases_.size(); ++i) {
      std::vector<Value> kept;
      Value sum = At(backward_.states[i].next);
      for (; sum.op() == Op::kAdd; sum = sum[0]) {
        const bool is_deferred = sum[1].type() == sum.type() && IsOuterProduct(sum[1]);
        is_deferred ? deferred_[i].push_back(FactorsOf(sum[1])) : kept.push_back(sum[1]);
      }
      if (deferred_[i].empty()) continue;
      for (const Value term : kept | std::views::reverse) {
        if (!term.IsConstant(0)) sum = sum + term;  // The products leave no tags to clear.
      }
      backward_.states[i].next = sum.id();
    }
    for (const std::vector<Factors>& products : deferred_) {
      for (const auto& [a, b, dtype] : products)
        backward_.outputs.insert(backward_.outputs.end(), {a.id(), b.id()});
    }
  }

  // The rows of that matrix in all the iterations.
  Value AllRows(Value loop, Value rows) const {
    const auto item = std::ranges::find(backward_.items, rows.id(), &LoopOp<Id>::Item::placeholder);
    const Value stack = item != backward_.items.end() ? At(item->sequence) : Stack(loop, rows);
    return ReshapeTo(stack, {stack.shape()[0] * rows.shape()[0], rows.shape()[1]});
  }

  std::vector<Seed> Results(Value loop) const {
    std::vector<Seed> results;
    const size_t states = backward_.states.size();
    for (size_t i = 0; i < receivers_.size(); ++i) {
      const Type type = At(receivers_[i]).type();
      Cotangent all =
          i < states ? Cotangent{Final(loop, At(backward_.states[i].placeholder)),
                                 targets_[i].slope != Slope::kBounded}
                     : Cotangent{Emit(Op::kStack, type, {loop, At(backward_.outputs[i - states])}),
                                 gradients_[i].tagged};
      if (i < deferred_.size() && !deferred_[i].empty() &&
          backward_.states[i].next == backward_.states[i].placeholder)
        all = {};
      for (const auto& [a, b, matmul] :
           i < deferred_.size() ? deferred_[i] : std::vector<Factors>())
        all = Plus(all,
                   {Emit(Op::kMatmul, {Transposed(AllRows(loop, a)), AllRows(loop, b)}, matmul)});
      results.push_back({receivers_[i], CastTo(all, type.dtype)});
    }
    return results;
  }

  const BackwardPass& pass_;
  Program& program_;
  const Value forward_;
  const LoopOp<Id> parts_;
  const std::span<const Seed> results_;
  const absl::FunctionRef<Slope(Id)> slope_of_;
  std::vector<Id> roots_;
  Region region_;
  Ids flowing_;  // What lies between a wanted value and a result.
  Mapper& copies_;
  std::vector<Value> aliases_;
  LoopOp<Id> backward_;
  // For each of its states and then each of its outputs: what that is the gradient for in the copy,
  // that gradient, and what it is for outside.
  std::vector<Target> targets_;
  std::vector<Cotangent> gradients_;
  std::vector<Id> receivers_;
  std::vector<std::vector<Factors>> deferred_;  // For each alias.
};

}  // namespace

std::vector<Seed> PullLoop(const BackwardPass& pass, Value loop, std::span<const Seed> results,
                           absl::FunctionRef<bool(Id)> wanted,
                           absl::FunctionRef<Slope(Id)> slope_of) {
  return Transposer(pass, loop, results, slope_of).Run(wanted);
}

}  // namespace lull::graph
