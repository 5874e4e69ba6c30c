#include <algorithm>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "graph/passes/passes.h"
#include "graph/value.h"

namespace lull::graph {
namespace {

Value ThroughPartial(Value cotangent, Value partial) {
  if (!partial) return {};
  if (partial.dtype() == boolean) return Where(partial, cotangent, cotangent.Constant(0));
  if (partial.IsConstant(1)) return cotangent;
  if (partial.IsConstant(-1)) return -cotangent;
  return Emit(Op::kScale, {cotangent, partial});
}

// What y's cotangent adds to that of its operand i.
Value Contribution(Value y, Value cotangent, int i) {
  const OpRules& rules = RulesOf(y.instruction().op);
  const Value raw = rules.partial != nullptr ? ThroughPartial(cotangent, rules.partial(y, i))
                                             : rules.pullback(y, cotangent, i);
  return raw ? CastTo(SumTo(raw, y[i].shape()), y[i].dtype()) : raw;
}

// Appends the backward pass, and returns a gradient for each target.
std::vector<Id> Backward(Program& program, Id y, Id seed, std::span<const Id> targets) {
  // Nothing before the first target depends on one.
  const Id first = std::min(y, std::ranges::min(targets));
  const Id last = std::max(y, std::ranges::max(targets));
  std::vector<bool> depends(last + 1 - first);
  const auto on_path = [&](Id id) { return id >= first && depends[id - first]; };
  const auto has_history = [&](Id id) {
    return program.instructions[id].tracked != 0 && program.instructions[id].op != Op::kVersion;
  };
  for (const Id target : targets) depends[target - first] = true;
  for (Id id = first; id <= y; ++id) {
    if (has_history(id) && std::ranges::any_of(program.OperandsOf(id), on_path)) {
      depends[id - first] = true;
    }
  }

  std::vector<Value> cotangents(depends.size());
  cotangents[y - first] = Value(program, seed);
  for (Id id = y; id >= first; --id) {
    if (!cotangents[id - first] || !has_history(id)) continue;
    const Value value(program, id);
    for (int i = 0; i < value.instruction().operand_count; ++i) {
      if (!on_path(value[i].id())) continue;
      const Value part = Contribution(value, cotangents[id - first], i);
      Value& sum = cotangents[value[i].id() - first];
      if (part) sum = sum ? sum + part : part;
    }
  }

  std::vector<Id> gradients;
  for (const Id target : targets) {
    const Value gradient = cotangents[target - first];
    gradients.push_back((gradient ? gradient : Fill(program, Type(program.TypeOf(target)), 0)).id());
  }
  return gradients;
}

}  // namespace

// In program order, so that an outer gradient sees an inner one as ordinary instructions.
Program Differentiate(const Program& program) {
  Program result = EmptyLike(program);
  std::vector<Id> renamed(program.size());
  absl::flat_hash_map<Id, std::vector<Id>> results_of;
  std::vector<Id> operands;
  for (Id id = 0; id < program.size(); ++id) {
    Instruction instruction = program.instructions[id];
    operands.clear();
    for (const Id operand : program.OperandsOf(id)) operands.push_back(renamed[operand]);
    if (instruction.op == Op::kGradient) {
      results_of[id] = Backward(result, operands[0], operands[1], std::span(operands).subspan(2));
      continue;
    }
    if (instruction.op == Op::kResult) {
      operands = {results_of[program.OperandsOf(id)[0]][instruction.attribute]};
      instruction.op = Op::kIdentity;
    }
    renamed[id] = result.Append(instruction, program.TypeOf(id), operands);
  }
  for (const Id output : program.outputs) result.outputs.push_back(renamed[output]);
  return result;
}

}  // namespace lull::graph
