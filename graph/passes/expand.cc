// Ops with several results become ordinary instructions: a gradient its backward pass, and a
// checkpoint its body.
#include <algorithm>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "graph/passes/passes.h"
#include "graph/value.h"

namespace lull::graph {
namespace {

// Appends a copy of `source` to `program`, and returns its outputs there. Its inputs become the
// given instructions, or stay inputs if there are none. expand(instruction, operands) may return
// the results of an op that has several, in its place.
template <class Expand>
std::vector<Id> Splice(Program& program, const Program& source, std::span<const Id> inputs,
                       int32_t first_argument, const Expand& expand) {
  const auto first_body = std::ssize(program.bodies);
  program.bodies.insert(program.bodies.end(), source.bodies.begin(), source.bodies.end());
  std::vector<Id> renamed(source.size());
  absl::flat_hash_map<Id, std::vector<Id>> results_of;
  std::vector<Id> operands;
  for (Id id = 0; id < source.size(); ++id) {
    Instruction instruction = source.instructions[id];
    if (instruction.input != kNone && !inputs.empty()) {
      renamed[id] = inputs[instruction.input];
      continue;
    }
    if (instruction.argument != kNone) instruction.argument += first_argument;
    if (instruction.op == Op::kCheckpoint) instruction.attribute += first_body;
    operands.clear();
    for (const Id operand : source.OperandsOf(id)) operands.push_back(renamed[operand]);
    if (std::vector<Id> results = expand(instruction, operands); !results.empty()) {
      results_of[id] = std::move(results);
      continue;
    }
    if (instruction.op == Op::kResult && results_of.contains(source.OperandsOf(id)[0])) {
      operands = {results_of[source.OperandsOf(id)[0]][instruction.attribute]};
      instruction.op = Op::kIdentity;
    }
    if (const auto rule = RulesOf(instruction.op).expand) {
      operands = {rule(Value(program, operands[0]), instruction.attribute).id()};
      instruction.op = Op::kIdentity;
    }
    renamed[id] = program.Append(instruction, source.TypeOf(id), operands);
  }
  std::vector<Id> outputs = source.outputs;
  for (Id& output : outputs) output = renamed[output];
  return outputs;
}

std::vector<Id> KeepAll(const Instruction& /*instruction*/, std::span<const Id> /*operands*/) {
  return {};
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
  Backward(Program& program, std::span<const Id> targets, Id last)
      : program_(program),
        first_(std::min(last, std::ranges::min(targets))),
        depends_(std::max(last, std::ranges::max(targets)) + 1 - first_),
        cotangents_(depends_.size()) {
    // Nothing before the first target depends on one.
    for (const Id target : targets) depends_[target - first_] = true;
    for (Id id = first_; id <= last; ++id) {
      if (program.instructions[id].has_history != 0 &&
          std::ranges::any_of(program.OperandsOf(id),
                              [&](Id operand) { return Depends(operand); })) {
        depends_[id - first_] = true;
      }
    }
  }

  void Add(Id id, Value part) {
    if (!part || !Depends(id)) return;
    Value& sum = cotangents_[id - first_];
    sum = sum ? sum + part : part;
  }

  void Run() {
    for (Id id = first_ + static_cast<Id>(depends_.size()) - 1; id >= first_; --id) {
      const Value y(program_, id);
      if (slices_.contains(id)) ThroughSlices(y);
      if (y.instruction().has_history == 0) continue;
      if (results_.contains(id)) ThroughCheckpoint(y);
      if (!CotangentOf(id)) continue;
      if (y.instruction().op == Op::kResult) {
        results_[y[0].id()].push_back(y);
        continue;
      }
      if (FixedStart(program_, id) && Depends(y[0].id())) {
        slices_[y[0].id()].push_back(id);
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

  void Pull(Value y, int i) {
    const OpRules& rules = RulesOf(y.instruction().op);
    const Value cotangent = CotangentOf(y.id());
    const Value x = y[i];
    Value& sum = cotangents_[x.id() - first_];
    if (sum && rules.pull_onto != nullptr && x.dtype() == kernels::LaneOf(x.dtype())) {
      sum = rules.pull_onto(y, cotangent, sum);
      return;
    }
    const Value raw = rules.partial != nullptr ? ThroughPartial(cotangent, rules.partial(y, i))
                                               : rules.pullback(y, cotangent, i);
    if (raw) Add(x.id(), CastTo(SumTo(raw, x.shape()), x.dtype()));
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
    Add(x.id(), Emit(Op::kConcat, x.type(), parts, axis));
  }

  // Computes the op again, behind barriers that keep that from being merged with the first run.
  // rerun(operands) returns values, each with its cotangent.
  template <class Rerun>
  void ThroughRerun(Value call, const Rerun& rerun) {
    std::vector<Value> inputs;
    std::vector<Id> targets;
    for (int i = 0; i < call.instruction().operand_count; ++i) {
      inputs.push_back(Emit(Op::kBarrier, {call[i]}, program_.size()));
      if (Depends(call[i].id())) targets.push_back(inputs[i].id());
    }
    const std::vector<std::pair<Id, Value>> seeds = rerun(inputs);
    Backward inner(program_, targets, program_.size() - 1);
    for (const auto& [id, cotangent] : seeds) inner.Add(id, cotangent);
    inner.Run();
    for (int i = 0; i < std::ssize(inputs); ++i) {
      if (Depends(call[i].id())) Add(call[i].id(), inner.CotangentOf(inputs[i].id()));
    }
  }

  void ThroughCheckpoint(Value call) {
    ThroughRerun(call, [&](Values operands) {
      std::vector<Id> inputs;
      for (const Value operand : operands) inputs.push_back(operand.id());
      const std::shared_ptr<const Program> body = program_.bodies[call.attribute()];
      const std::vector<Id> outputs =
          Splice(program_, *body, inputs, call.instruction().argument, KeepAll);
      std::vector<std::pair<Id, Value>> seeds;
      for (const Value result : results_[call.id()]) {
        seeds.emplace_back(outputs[result.attribute()], CotangentOf(result.id()));
      }
      return seeds;
    });
  }

  void ThroughSpelling(Value y) {
    ThroughRerun(y, [&](Values operands) {
      const Value spelled = RulesOf(y.instruction().op).spell_out(y, operands);
      return std::vector{std::pair(spelled.id(), CotangentOf(y.id()))};
    });
  }

  Program& program_;
  const Id first_;
  std::vector<bool> depends_;
  std::vector<Value> cotangents_;
  // Those that have a cotangent, by their operand.
  absl::flat_hash_map<Id, std::vector<Value>> results_;
  absl::flat_hash_map<Id, std::vector<Id>> slices_;
};

std::vector<Id> Gradients(Program& program, Id y, Id seed, std::span<const Id> targets) {
  Backward backward(program, targets, y);
  backward.Add(y, Value(program, seed));
  backward.Run();
  std::vector<Id> gradients;
  for (const Id target : targets) {
    const Value gradient = backward.CotangentOf(target);
    gradients.push_back(
        (gradient ? gradient : Fill(program, Type(program.TypeOf(target)), 0)).id());
  }
  return gradients;
}

// Recurses only as deep as bodies nest.
std::vector<Id> Inline(Program& program, const Program& source, std::span<const Id> inputs,
                       int32_t first_argument) {
  return Splice(program, source, inputs, first_argument,
                [&](const Instruction& instruction, std::span<const Id> operands) {
                  if (instruction.op != Op::kCheckpoint) return std::vector<Id>();
                  const std::shared_ptr<const Program> body = program.bodies[instruction.attribute];
                  return Inline(program, *body, operands, instruction.argument);
                });
}

}  // namespace

// In program order, so that an outer gradient sees an inner one as ordinary instructions.
Program Differentiate(const Program& program) {
  Program result = EmptyLike(program);
  result.outputs = Splice(result, program, {}, 0,
                          [&](const Instruction& instruction, std::span<const Id> operands) {
                            if (instruction.op != Op::kGradient) return std::vector<Id>();
                            return Gradients(result, operands[0], operands[1], operands.subspan(2));
                          });
  return result;
}

Program InlineBodies(Program program) {
  if (program.bodies.empty()) return program;
  Program result = EmptyLike(program);
  result.outputs = Inline(result, program, {}, 0);
  return result;
}

}  // namespace lull::graph
