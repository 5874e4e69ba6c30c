#include "graph/passes/backward.h"

#include <algorithm>
#include <memory>
#include <utility>

#include "graph/loops/transpose.h"
#include "graph/ops/gather.h"
#include "graph/passes/joint_pullbacks.h"
#include "graph/passes/splice.h"
#include "kernels/hash_map.h"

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

Value ThroughPartial(Value cotangent, Value partial) {
  if (!partial) return {};
  if (partial.dtype() == boolean) return Where(partial, cotangent, cotangent.Constant(0));
  if (partial.IsConstant(1)) return cotangent;
  if (partial.IsConstant(-1)) return -cotangent;
  return Emit(Op::kScale, {cotangent, partial});
}

// Appends the instructions of reverse mode.
class Backward {
 public:
  // No y comes after `last`.
  Backward(const BackwardPass& pass, const Rules& rules, std::span<const Id> targets, Id last)
      : pass_(pass),
        rules_(rules),
        program_(pass.program),
        first_(std::min(last, std::ranges::min(targets))),
        depends_(std::max(last, std::ranges::max(targets)) + 1 - first_),
        cotangents_(depends_.size()) {
    // Nothing before the first target depends on one.
    for (const Id target : targets) depends_[target - first_] = true;
    for (Id id = first_; id <= last; ++id) {
      if (program_.instructions[id].has_history != 0 &&
          std::ranges::any_of(program_.OperandsOf(id),
                              [&](Id operand) { return Depends(operand); })) {
        depends_[id - first_] = true;
        if (program_.batches && program_.instructions[id].op == Op::kMatmul) {
          for (const Id operand : program_.OperandsOf(id)) ++products_with_[operand];
        }
      }
    }
  }

  void Add(Id id, Value part) {
    if (!part || !Depends(id)) return;
    if (program_.instructions[id].op == Op::kStack) stack_parts_[id].push_back(part);
    Value& sum = cotangents_[id - first_];
    // Run rounds the sum to a 16-bit type once it is complete.
    const DType lane = kernels::LaneOf(part.dtype());
    sum = sum ? CastTo(sum, lane) + CastTo(part, lane) : part;
  }

  void Run() {
    for (Id id = first_ + static_cast<Id>(depends_.size()) - 1; id >= first_; --id) {
      const Value y(program_, id);
      program_.appending = {y.instruction().from.source, /*derivative=*/1, pass_.request.thrifty};
      if (slices_.contains(id)) ThroughSlices(y);
      if (!parts_.empty()) PullParts(y);
      if (auto rows = rows_.extract(id)) ThroughGathers(y, rows.mapped());
      if (auto products = products_.extract(id))
        PullProducts(std::move(products.mapped()), [&](Value term) { Add(id, term); });
      if (Value& sum = cotangents_[id - first_]) sum = CastTo(sum, y.dtype());
      if (y.instruction().has_history == 0) continue;
      if (results_.contains(id)) y.op() == Op::kLoop ? ThroughLoop(y) : ThroughCheckpoint(y);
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
      if (RulesOf(y.instruction().op).spell_out != nullptr) {
        ThroughSpelling(y);
        continue;
      }
      for (int i = 0; i < y.instruction().operand_count; ++i) {
        if (Depends(y[i].id())) Pull(y, i);
      }
    }
  }

  // Empty if it is zero.
  Value CotangentOf(Id id) const { return cotangents_[id - first_]; }

 private:
  bool Depends(Id id) const { return id >= first_ && depends_[id - first_]; }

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
    const Provenance own = program_.appending;
    for (const Value part : waiting.mapped().parts) {
      program_.appending.source = part.instruction().from.source;
      Pull(part, 0, /*may_wait=*/false);
    }
    program_.appending = own;
  }

  void Pull(Value y, int i, bool may_wait = true) {
    const OpRules& rules = RulesOf(y.instruction().op);
    const Value cotangent = CotangentOf(y.id());
    const Value x = y[i];
    if (program_.batches && y.op() == Op::kMatmul && products_with_[x.id()] >= kMinJoinedProducts &&
        IsWorthJoining(y, i)) {
      return products_[x.id()].push_back({y, cotangent, i});
    }
    Value& sum = cotangents_[x.id() - first_];
    if (rules.pull_onto != nullptr && x.op() != Op::kMark && x.op() != Op::kStack &&
        x.dtype() == kernels::LaneOf(x.dtype())) {
      if (!sum && may_wait && WaitsForSum(y)) return;
      if (sum) {
        sum = rules.pull_onto(y, cotangent, sum);
        return;
      }
    }
    const Value raw = rules.partial != nullptr ? ThroughPartial(cotangent, rules.partial(y, i))
                                               : rules.pullback(y, cotangent, i);
    if (!raw) return;
    const Value part = CastTo(SumTo(raw, x.shape()), x.dtype());
    const bool leaves_op = x.op() == Op::kMark && pass_.request.watch != Watch::kOff;
    Add(x.id(), leaves_op ? Marked(part, pass_.request.watch, x.instruction().from.device,
                                   pass_.request.source)
                          : part);
  }

  void Clamp(Value y) {
    const Value bound = CastTo(pass_.bound, y.dtype());
    Value& cotangent = cotangents_[y.id() - first_];
    cotangent = Emit(Op::kMinimum, {Emit(Op::kMaximum, {cotangent, -bound}), bound});
  }

  void ThroughRule(Value custom) {
    const auto depends = [&](Id operand) { return Depends(operand); };
    if (std::ranges::none_of(program_.OperandsOf(custom.id()), depends)) return;
    const std::vector<Id> parts = ApplyRule(pass_, rules_, custom, CotangentOf(custom.id()));
    for (int i = 0; i < std::ssize(parts); ++i) Add(custom[i + 1].id(), Value(program_, parts[i]));
  }

  // Where they make up x, as those of a split do, their cotangents are joined rather than summed.
  void ThroughSlices(Value x) {
    std::vector<Id> slices = std::move(slices_.extract(x.id()).mapped());
    std::ranges::stable_sort(slices, {}, [&](Id slice) { return FixedStart(program_, slice); });
    const int axis = AxisOf(program_.instructions[slices[0]].attribute);
    if (!MakeUpOneValue(program_, slices, axis)) {
      for (const Id slice : slices) Pull(Value(program_, slice), 0);
      return;
    }
    std::vector<Value> parts;
    parts.reserve(slices.size());
    for (const Id slice : slices) parts.push_back(CotangentOf(slice));
    Add(x.id(), Concat(parts, axis));
  }

  void ReturnRows(Value gather) {
    const Id cotangent = CotangentOf(gather.id()).id();
    for (int32_t row = 0, rows = static_cast<int32_t>(gather.shape()[0]); row < rows; ++row) {
      const Pick pick = PickOf(program_, gather.id(), row);
      if (pick.source == Pick::kArgument) continue;
      const Id source = gather[pick.source].id();
      if (Depends(source)) rows_[source].push_back({pick.row, row, cotangent});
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
      Add(x.id(), PullRows(x, rest.first(count)));
      rest = rest.subspan(count);
    }
  }

  // Computes the op again, from aliases of its operands. rerun(those) returns values, each with its
  // cotangent.
  template <class Rerun>
  void ThroughRerun(Value call, Op alias, const Rerun& rerun) {
    std::vector<Value> inputs;
    std::vector<Id> targets;
    for (int i = 0; i < call.instruction().operand_count; ++i) {
      inputs.push_back(Emit(alias, {call[i]}, program_.size()));
      if (Depends(call[i].id())) targets.push_back(inputs[i].id());
    }
    if (targets.empty()) return;
    const std::vector<std::pair<Id, Value>> seeds = rerun(inputs);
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
      const std::shared_ptr<const Program> body = program_.bodies[call.attribute()];
      const std::vector<Id> outputs =
          Splice(program_, *body, Invocation{inputs, call.instruction().argument});
      std::vector<std::pair<Id, Value>> seeds;
      for (const Value result : results_[call.id()]) {
        seeds.emplace_back(outputs[result.attribute()], CotangentOf(result.id()));
      }
      return seeds;
    });
  }

  void ThroughLoop(Value loop) {
    std::vector<Cotangent> results;
    for (const Value result : results_[loop.id()]) {
      // Other loops' stacks are added up row by row, since their sum would need all its rows.
      const std::vector<Value>& parts = stack_parts_[result.id()];
      const bool apart = parts.size() > 1 &&
                         std::ranges::count(parts, Op::kStack, &Value::op) == std::ssize(parts);
      for (const Value part : apart ? parts : std::vector{CotangentOf(result.id())})
        results.push_back({result, part});
    }
    for (const auto [of, value] :
         PullLoop(pass_, loop, results, [&](Id id) { return Depends(id); })) {
      Add(of.id(), value);
    }
  }

  void ThroughSpelling(Value y) {
    ThroughRerun(y, Op::kIdentity, [&](Values operands) {
      const Value spelled = RulesOf(y.instruction().op).spell_out(y, operands);
      return std::vector{std::pair(spelled.id(), CotangentOf(y.id()))};
    });
  }

  const BackwardPass& pass_;
  const Rules& rules_;
  Program& program_;
  const Id first_;
  std::vector<bool> depends_;
  std::vector<Value> cotangents_;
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
  HashMap<Id, int32_t> products_with_;           // How many matmuls use each operand.
  HashMap<Id, std::vector<Value>> stack_parts_;  // The terms of their cotangents.
};

}  // namespace

std::vector<Id> Gradients(const BackwardPass& pass, std::span<const Id> ys,
                          std::span<const Id> seeds, std::span<const Id> targets) {
  Program& program = pass.program;
  const Provenance outer = program.appending;
  Rules rules;
  for (const Id rule : pass.rules) rules[Value(program, rule)[0].instruction().from.source] = rule;
  Backward backward(pass, rules, targets, std::ranges::max(ys));
  for (size_t i = 0; i < ys.size(); ++i) backward.Add(ys[i], Value(program, seeds[i]));
  backward.Run();
  program.appending = outer;
  std::vector<Id> gradients;
  for (const Id target : targets) {
    const Value gradient = backward.CotangentOf(target);
    gradients.push_back(
        (gradient ? gradient : Fill(program, Type(program.TypeOf(target)), 0)).id());
  }
  return gradients;
}

}  // namespace lull::graph
