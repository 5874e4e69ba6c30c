#include "graph/transforms/backward.h"

#include <algorithm>
#include <memory>
#include <utility>

#include "graph/program/ops/gather.h"
#include "graph/program/ops/products.h"
#include "graph/transforms/joint_pullbacks.h"
#include "graph/transforms/splice.h"
#include "graph/transforms/transpose_loop.h"
#include "kernels/memory/hash_map.h"

namespace lull::graph {
namespace {

// Joining fewer saves no kernel.
constexpr int32_t kMinJoinedProducts = 4;

// For each kCustom that was captured, by its source.
using Rules = HashMap<Id, Id>;

// The cotangents of a kCustom's arguments. Recurses as deep as vmaps nest.
std::vector<Id> ApplyRule(const BackwardPass& pass, const Rules& rules, Value custom,
                          Value cotangent) {
  Program& program = pass.program;
  if (const auto copy = pass.mappers.originals.find(custom.id());
      copy != pass.mappers.originals.end()) {
    const auto [id, mapper] = copy->second;
    const Value original(program, id);
    const Value stand_in = Placeholder(program, original.type());
    mapper->Bind(stand_in.id(), cotangent);
    return mapper->Map(ApplyRule(pass, rules, original, stand_in));
  }
  const auto rule = rules.find(custom.instruction().from.source);
  if (rule == rules.end()) Fail<GradientError>("a custom gradient on the way has lost its rule");
  const std::span<const Id> operands = program.OperandsOf(rule->second);
  Mapper& mapper = pass.mappers.Add(program, std::nullopt);
  mapper.Bind(operands[1], cotangent);
  return mapper.Map(std::vector(operands.begin() + 2, operands.end()));
}

// A 16-bit op's derivative is worked out in f32, since its steps may overflow where it does not.
Value WidePartial(Value y, int i) {
  const DType lane = kernels::LaneOf(y.dtype());
  const Value partial = RulesOf(y.op()).partial(y, i);
  if (!partial || partial.IsConstant(1) || lane == y.dtype()) return partial;
  absl::InlinedVector<Value, 2> operands;
  for (int j = 0; j < y.instruction().operand_count; ++j) operands.push_back(CastTo(y[j], lane));
  return RulesOf(y.op()).partial(Emit(y.op(), {y.shape(), lane}, operands, y.attribute()), i);
}

Cotangent ThroughElementwise(Value y, Cotangent cotangent, int i, bool wants_tags) {
  const Value partial = WidePartial(y, i);
  if (!partial) return {};
  if (!partial.IsConstant(1)) cotangent = Times(CastTo(cotangent, partial.dtype()), partial);
  const auto selects = RulesOf(y.op()).selects;
  if (selects == nullptr) return cotangent;
  return Restrict(wants_tags ? Tagged(cotangent) : cotangent, selects(y, i));
}

bool IsProduct(const OpRules& rules) {
  return rules.kind == OpKind::kKernel && rules.zero_without_terms;
}

// A product that a bias follows is rounded only after that, so its cotangent has been widened. This
// gives it as it was before, if the cast is no older than `first`.
Value BeforeWidening(Value x, Id first) {
  if (x.id() < first) return x;
  if (x.op() == Op::kCast) return x.dtype() == f32 && kernels::SizeOf(x[0].dtype()) == 2 ? x[0] : x;
  if (x.op() != Op::kReshape && x.op() != Op::kTranspose) return x;
  const Value narrow = BeforeWidening(x[0], first);
  return narrow.dtype() == x.dtype()
             ? x
             : Emit(x.op(), {x.shape(), narrow.dtype()}, {narrow}, x.attribute());
}

// The backward products of two bf16 factors are in bf16 too, whatever type the result has: a
// factor's gradient is rounded to bf16 anyway. An f16 cotangent could overflow.
Value AsFactorOf(Value product, Value cotangent) {
  const bool is_narrow = product.instruction().operand_count == 2 && product[0].dtype() == bf16 &&
                         product[1].dtype() == bf16;
  if (!is_narrow || cotangent.dtype() != f32) return cotangent;
  // In the shape of the loop that computes it.
  const Value computed = cotangent.op() == Op::kReshape ? cotangent[0] : cotangent;
  return ReshapeTo(CastTo(computed, bf16), cotangent.shape());
}

// `ahead` is the steepest slope that the result will meet.
Cotangent ThroughPullback(Value y, Cotangent cotangent, int i, Slope ahead) {
  const OpRules& rules = RulesOf(y.op());
  if (rules.pull_part != nullptr) {
    if (ahead != Slope::kBounded) cotangent = Tagged(cotangent);
    return {rules.pull_part(y, cotangent.value, i, Unselected(cotangent.tagged)), cotangent.tagged};
  }
  const auto selected = [&] {
    return cotangent.tagged ? SelectedIn(cotangent) : Fill(y.program(), {y.shape(), boolean}, 1);
  };
  const Value part = rules.pull_selected != nullptr
                         ? rules.pull_selected(y, cotangent.value, selected(), i)
                         : rules.pullback(y, cotangent.value, i);
  if (rules.moves_tags || (rules.kind <= OpKind::kView && rules.reaches == nullptr))
    return {part, cotangent.tagged};
  // Following the tags through a kernel takes a pass of its own.
  const bool chooses =
      y.op() == Op::kMaxPool || (y.op() == Op::kAttention && y.Attr<AttentionMode>().masked);
  const Slope least = IsProduct(rules) ? Slope::kSingular : Slope::kFinite;
  const bool pays = ahead >= least || rules.slope == Slope::kSingular;
  if (!part || rules.reaches == nullptr || !pays || !(cotangent.tagged || chooses)) return {part};
  const Value reached = rules.reaches(y, selected(), i);
  if (!reached) return {part};
  return Restrict(Tagged({SumTo(part, y[i].shape())}), reached);
}

// Data may hold anything where a mask leaves it out, as padding does.
bool ReadsData(Value y) {
  const Program& program = y.program();
  return std::ranges::any_of(program.OperandsOf(y.id()), [&](Id x) {
    const Instruction& operand = program.instructions[x];
    return operand.tracked == 0 && operand.op != Op::kFill &&
           program.TypeOf(x) == program.TypeOf(y.id());
  });
}

// The steepest slope that an instruction's cotangent meets, given that of its operands' cotangents.
Slope SlopeAt(Value y, Slope below, Tagging tagging) {
  if (tagging == Tagging::kNone) return Slope::kBounded;
  const OpRules& rules = RulesOf(y.op());
  if (rules.partial == ZeroPartial) return Slope::kBounded;
  if (y.op() == Op::kCheckpoint) return Slope::kSingular;
  if (IsProduct(rules) && below != Slope::kSingular) return Slope::kBounded;
  if (rules.slope == Slope::kFinite && ReadsData(y)) return Slope::kSingular;
  // A loop's body may come before the targets, and a mean only divides by a number.
  const bool is_finite = y.op() == Op::kLoop || (y.op() == Op::kDivide && y[1].op() == Op::kFill);
  const Slope slope = std::max(below, is_finite ? Slope::kFinite : rules.slope);
  return slope == Slope::kFinite && tagging == Tagging::kThorough ? Slope::kSingular : slope;
}

// Appends the instructions of reverse mode.
class Backward {
 public:
  // No y comes after `last`.
  Backward(const BackwardPass& pass, const Rules& rules, std::span<const Target> targets, Id last)
      : pass_(pass),
        rules_(rules),
        program_(pass.program),
        first_(std::min(last, std::ranges::min(targets, {}, &Target::id).id)),
        depends_(std::max(last, std::ranges::max(targets, {}, &Target::id).id) + 1 - first_),
        slopes_(depends_.size()),
        cotangents_(depends_.size()) {
    // Nothing before the first target depends on one.
    for (const auto [id, slope, is_wide] : targets) {
      if (is_wide) wide_.insert(id);
      depends_[id - first_] = true;
      slopes_[id - first_] = std::max(slopes_[id - first_], slope);
    }
    for (Id id = first_; id <= last; ++id) {
      if (program_.instructions[id].has_history == 0) continue;
      bool depends = false;
      Slope below = Slope::kBounded;
      for (const Id operand : program_.OperandsOf(id)) {
        depends |= Depends(operand);
        below = std::max(below, SlopeOf(operand));
      }
      slopes_[id - first_] =
          std::max(slopes_[id - first_], SlopeAt(Value(program_, id), below, pass.tagging));
      if (!depends) continue;
      depends_[id - first_] = true;
      if (IsNarrowTable(Value(program_, id))) NoteTable(Value(program_, id));
      if (program_.options.batches && program_.instructions[id].op == Op::kMatmul) {
        for (const Id operand : program_.OperandsOf(id)) ++products_with_[operand];
      }
    }
  }

  void Add(Id id, Cotangent part) {
    if (!part || !Depends(id)) return;
    if (program_.instructions[id].op == Op::kStack) stack_parts_[id].push_back(part);
    if (!wide_.empty() && wide_.contains(id)) part = CastTo(part, f32);
    cotangents_[id - first_] = Plus(cotangents_[id - first_], part);
  }

  void Run() {
    for (Id id = first_ + static_cast<Id>(depends_.size()) - 1; id >= first_; --id) {
      const Value y(program_, id);
      program_.build.appending = {y.instruction().from.source, /*derivative=*/1,
                                  pass_.request.auto_checkpoint};
      if (slices_.contains(id)) ThroughSlices(y);
      if (!parts_.empty()) PullParts(y);
      if (auto rows = rows_.extract(id)) ThroughGathers(y, rows.mapped());
      if (auto products = products_.extract(id))
        PullProducts(std::move(products.mapped()), [&](Value term) { Add(id, {term}); });
      if (Cotangent& sum = cotangents_[id - first_]) sum = CastTo(sum, CotangentType(y));
      if (y.instruction().has_history == 0) continue;
      if (results_.contains(id)) ThroughResults(y);
      if (!CotangentOf(id)) continue;
      if (y.op() == Op::kResult || IsLoopResult(y.op())) {
        results_[y[0].id()].push_back(y);
        continue;
      }
      if (y.op() == Op::kCustom) {
        ThroughRule(y);
        continue;
      }
      if (y.op() == Op::kMark && pass_.bound && y[0].instruction().has_history != 0) Clamp(y);
      if (FixedStart(program_, id) && Depends(y[0].id())) {
        slices_[y[0].id()].push_back(id);
        continue;
      }
      if (y.op() == Op::kGather) {
        ReturnRows(y);
        continue;
      }
      if (RulesOf(y.instruction().op).decompose != nullptr) {
        ThroughDecomposition(y);
        continue;
      }
      for (int i = 0; i < y.instruction().operand_count; ++i) {
        if (Depends(y[i].id())) Pull(y, i);
      }
    }
  }

  Cotangent CotangentOf(Id id) const { return cotangents_[id - first_]; }

 private:
  bool Depends(Id id) const { return id >= first_ && depends_[id - first_]; }
  Slope SlopeOf(Id id) const { return id >= first_ ? slopes_[id - first_] : Slope::kBounded; }
  bool WantsTags(Id id) const { return SlopeOf(id) != Slope::kBounded; }

  // A table that is written a part at a time has a cotangent that is too. Rounding that to 16 bits
  // at each step would pass over all of it.
  void NoteTable(Value table) {
    wide_.insert(table.id());
    for (Value x = table[0]; x.op() == Op::kReshape && wide_.insert(x.id()).second;) x = x[0];
  }

  DType CotangentType(Value y) const {
    const DType lane = kernels::LaneOf(y.dtype());
    return lane == y.dtype() || wide_.contains(y.id()) ? lane : y.dtype();
  }

  // A small part of an array would start its cotangent with zeros, and a term for the whole would
  // then be added to all of those. So a few parts wait, to be added onto such a term in place.
  bool WaitsForSum(Value part) {
    constexpr int64_t kMinSize = 1024, kMaxShare = 4;
    const int64_t whole = part[0].type().size();
    if (whole < kMinSize) return false;
    WaitingParts& waiting = parts_[part[0].id()];
    if ((waiting.size += part.type().size()) > whole / kMaxShare) return false;
    waiting.parts.push_back(part);
    return true;
  }

  void PullParts(Value whole) {
    const auto waiting = parts_.extract(whole.id());
    if (!waiting) return;
    const Provenance own = program_.build.appending;
    for (const Value part : waiting.mapped().parts) {
      program_.build.appending.source = part.instruction().from.source;
      Pull(part, 0, /*may_wait=*/false);
    }
    program_.build.appending = own;
  }

  void Pull(Value y, int i, bool may_wait = true) {
    const OpRules& rules = RulesOf(y.instruction().op);
    Cotangent cotangent = CotangentOf(y.id());
    if (IsProduct(y.op()))
      cotangent.value = AsFactorOf(y, BeforeWidening(cotangent.value, first_own_));
    const Value x = y[i];
    const bool follows_tags = cotangent.tagged && SlopeOf(x.id()) == Slope::kSingular;
    if (program_.options.batches && y.op() == Op::kMatmul &&
        products_with_[x.id()] >= kMinJoinedProducts && !follows_tags && IsWorthJoining(y, i)) {
      return products_[x.id()].push_back({y, cotangent.value, i});
    }
    Cotangent& sum = cotangents_[x.id() - first_];
    if (rules.pull_onto != nullptr && x.op() != Op::kMark && x.op() != Op::kStack &&
        CotangentType(x) == kernels::LaneOf(x.dtype())) {
      if (!sum && may_wait && WaitsForSum(y)) return;
      if (sum) {
        sum.value =
            rules.pull_onto(y, (sum.tagged ? Tagged(cotangent) : cotangent).value, sum.value);
        return;
      }
    }
    Cotangent raw = rules.partial != nullptr
                        ? ThroughElementwise(y, cotangent, i, WantsTags(x.id()))
                        : ThroughPullback(y, cotangent, i, SlopeOf(x.id()));
    if (!raw) return;
    if (IsProduct(y.op()) && IsProduct(raw.value.op()) && raw.value.shape() == x.shape() &&
        raw.value.dtype() == kernels::LaneOf(x.dtype()))
      raw.value = WithResultType(raw.value, CotangentType(x));
    Cotangent part = CastTo(SumTo(raw, x.shape(), WantsTags(x.id())), CotangentType(x));
    if (x.op() == Op::kMark && pass_.request.debug != DebugLevel::kOff) {
      part.value = Marked(part.value, pass_.request.debug, x.instruction().from.device,
                          pass_.request.source);
    }
    Add(x.id(), part);
  }

  void Clamp(Value y) {
    const Value bound = CastTo(pass_.bound, y.dtype());
    Value& cotangent = cotangents_[y.id() - first_].value;
    cotangent = Emit(Op::kMinimum, {Emit(Op::kMaximum, {cotangent, -bound}), bound});
  }

  void ThroughResults(Value y) {
    if (y.op() == Op::kLoop) return ThroughLoop(y);
    y.op() == Op::kCheckpoint ? ThroughCheckpoint(y) : ThroughDecomposition(y);
  }

  void ThroughRule(Value custom) {
    const auto depends = [&](Id operand) { return Depends(operand); };
    if (std::ranges::none_of(program_.OperandsOf(custom.id()), depends)) return;
    const Cotangent cotangent = CotangentOf(custom.id());
    const std::vector<Id> parts = ApplyRule(pass_, rules_, custom, cotangent.value);
    for (int i = 0; i < std::ssize(parts); ++i) {
      const Value x = custom[i + 1];
      Cotangent part{Value(program_, parts[i])};
      // A rule knows nothing of tags. Its zero for an element that was left out gets one again.
      if (cotangent.tagged && WantsTags(x.id()) && x.shape() == custom.shape() &&
          x.instruction().from.device == custom.instruction().from.device) {
        part = Restrict(Tagged(part), Emit(Op::kOr, {SelectedIn(cotangent), ~(part.value == 0)}));
      }
      Add(x.id(), part);
    }
  }

  // Where they make up x, as those of a split do, their cotangents are joined rather than summed.
  void ThroughSlices(Value x) {
    std::vector<Id> slices = std::move(slices_.extract(x.id()).mapped());
    std::ranges::stable_sort(slices, {}, [&](Id slice) { return FixedStart(program_, slice); });
    const int axis = program_.Attr<Strided>(slices[0]).axis;
    if (!MakeUpOneValue(program_, slices, axis)) {
      for (const Id slice : slices) Pull(Value(program_, slice), 0);
      return;
    }
    std::vector<Value> parts;
    parts.reserve(slices.size());
    const bool tagged = std::ranges::any_of(slices, [&](Id id) { return CotangentOf(id).tagged; });
    for (const Id slice : slices)
      parts.push_back((tagged ? Tagged(CotangentOf(slice)) : CotangentOf(slice)).value);
    Add(x.id(), {Concat(parts, axis), tagged});
  }

  void ReturnRows(Value gather) {
    const Cotangent own = CotangentOf(gather.id());
    const Id tagged = WantsTags(gather.id()) ? Tagged(own).value.id() : kNone;
    for (int32_t row = 0, rows = static_cast<int32_t>(gather.shape()[0]); row < rows; ++row) {
      const Pick pick = PickOf(program_, gather.id(), row);
      if (pick.source == Pick::kArgument) continue;
      const Id source = gather[pick.source].id();
      if (Depends(source))
        rows_[source].push_back({pick.row, row, WantsTags(source) ? tagged : own.value.id()});
    }
  }

  // Gathers may have cut x into rows of different sizes.
  void ThroughGathers(Value x, std::span<const ReturnedRow> rows) {
    const auto row_size = [&](const ReturnedRow& row) {
      const Type& type = program_.TypeOf(row.cotangent);
      return type.size() / type.shape[0];
    };
    for (std::span<const ReturnedRow> rest = rows; !rest.empty();) {
      const auto differs = [&](const ReturnedRow& a, const ReturnedRow& b) {
        return a.cotangent != b.cotangent && row_size(a) != row_size(b);
      };
      const size_t last = std::ranges::adjacent_find(rest, differs) - rest.begin();
      const size_t count = std::min(last + 1, rest.size());
      Add(x.id(), PullRows(x, rest.first(count), WantsTags(x.id())));
      rest = rest.subspan(count);
    }
  }

  // Computes the op again, from aliases of its operands. rerun(those) returns values, each with its
  // cotangent.
  template <class Rerun>
  void ThroughRerun(Value call, Op alias, const Rerun& rerun) {
    std::vector<Value> inputs;
    std::vector<Target> targets;
    for (int i = 0; i < call.instruction().operand_count; ++i) {
      inputs.push_back(
          Emit(alias, {call[i]}, alias == Op::kBarrier ? Number{program_.size()} : Attribute()));
      if (Depends(call[i].id())) targets.push_back({inputs[i].id(), SlopeOf(call[i].id())});
    }
    if (targets.empty()) return;
    const std::vector<Seed> seeds = rerun(inputs);
    Backward inner(pass_, rules_, targets, program_.size() - 1);
    for (const auto& [id, cotangent] : seeds) inner.Add(id, cotangent);
    inner.Run();
    for (int i = 0; i < std::ssize(inputs); ++i) {
      if (Depends(call[i].id())) Add(call[i].id(), inner.CotangentOf(inputs[i].id()));
    }
  }

  // Barriers keep it from being merged with the first run.
  void ThroughCheckpoint(Value call) {
    ThroughRerun(call, Op::kBarrier, [&](Values operands) {
      std::vector<Id> inputs;
      for (const Value operand : operands) inputs.push_back(operand.id());
      const std::shared_ptr<const Program> body = program_.bodies[call.Attr<Number>().value];
      const std::vector<Id> outputs =
          Splice(program_, *body, Invocation{inputs, call.instruction().argument});
      std::vector<Seed> seeds;
      for (const Value result : results_[call.id()]) {
        seeds.push_back({outputs[result.Attr<Number>().value], CotangentOf(result.id())});
      }
      return seeds;
    });
  }

  void ThroughLoop(Value loop) {
    std::vector<Seed> results;
    for (const Value result : results_[loop.id()]) {
      // Other loops' stacks are added up row by row, since their sum would need all its rows.
      const std::vector<Cotangent>& parts = stack_parts_[result.id()];
      const bool apart = parts.size() > 1 && std::ranges::all_of(parts, [](Cotangent part) {
                           return part.value.op() == Op::kStack;
                         });
      for (const Cotangent part : apart ? parts : std::vector{CotangentOf(result.id())})
        results.push_back({result.id(), part});
    }
    const auto wanted = [&](Id id) { return Depends(id); };
    const auto slope_of = [&](Id id) { return SlopeOf(id); };
    for (const auto [id, cotangent] : PullLoop(pass_, loop, results, wanted, slope_of))
      Add(id, cotangent);
  }

  void ThroughDecomposition(Value y) {
    ThroughRerun(y, Op::kIdentity, [&](Values operands) {
      const std::vector<Value> values = RulesOf(y.op()).decompose(y, operands);
      if (HasValue(y.op())) return std::vector{Seed{values[0].id(), CotangentOf(y.id())}};
      std::vector<Seed> seeds;
      for (const Value result : results_[y.id()])
        seeds.push_back({values[result.Attr<Number>().value].id(), CotangentOf(result.id())});
      return seeds;
    });
  }

  const BackwardPass& pass_;
  const Rules& rules_;
  Program& program_;
  const Id first_;
  const Id first_own_ = program_.size();  // Of the instructions that it appends.
  std::vector<bool> depends_;
  std::vector<Slope> slopes_;  // The steepest that each cotangent meets on its way to a target.
  std::vector<Cotangent> cotangents_;
  HashSet<Id> wide_;  // The 16-bit values whose cotangents stay in f32.
  // Those that have a cotangent, by their operand.
  HashMap<Id, std::vector<Value>> results_;
  HashMap<Id, std::vector<Id>> slices_;
  struct WaitingParts {
    std::vector<Value> parts;
    int64_t size = 0;
  };
  HashMap<Id, WaitingParts> parts_;
  HashMap<Id, std::vector<ReturnedRow>> rows_;
  HashMap<Id, std::vector<SharedProduct>> products_;
  HashMap<Id, int32_t> products_with_;               // How many matmuls use each operand.
  HashMap<Id, std::vector<Cotangent>> stack_parts_;  // The terms of their cotangents.
};

}  // namespace

bool IsNarrowTable(Value x) {
  if (x.dtype() != f16 && x.dtype() != bf16) return false;
  if (x.op() == Op::kReshape) x = x[0];
  return RulesOf(x.op()).in_place;
}

std::vector<Cotangent> Gradients(const BackwardPass& pass, std::span<const Seed> seeds,
                                 std::span<const Target> targets) {
  Program& program = pass.program;
  const Provenance outer = program.build.appending;
  Rules rules;
  for (const Id rule : pass.rules) rules[Value(program, rule)[0].instruction().from.source] = rule;
  Backward backward(pass, rules, targets, std::ranges::max(seeds, {}, &Seed::y).y);
  for (const auto& [y, cotangent] : seeds) backward.Add(y, cotangent);
  backward.Run();
  program.build.appending = outer;

  std::vector<Cotangent> gradients;
  for (const auto [id, slope, is_wide] : targets) {
    const bool tagged = slope != Slope::kBounded;
    Cotangent& gradient = gradients.emplace_back(backward.CotangentOf(id));
    if (!gradient) gradient = {Fill(program, Type(program.TypeOf(id)), Unselected(tagged)), tagged};
  }
  return gradients;
}

}  // namespace lull::graph
