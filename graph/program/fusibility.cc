#include "graph/program/fusibility.h"

#include <algorithm>
#include <numeric>
#include <ranges>

#include "kernels/ir/vector_math.h"

namespace lull::graph {

bool MovesInLoop(const Shape& shape) {
  constexpr int64_t kMinSize = 48, kMinVectorSize = 4096;
  const int64_t size = kernels::Product(shape);
  return size >= (std::ranges::count(shape, size) > 0 ? kMinVectorSize : kMinSize);
}

bool RunsInLoop(const Program& program, Id id) {
  const OpKind kind = program.RulesAt(id).kind;
  return kind == OpKind::kElementwise || kind == OpKind::kReduction;
}

const Shape& DomainOf(const Program& program, Id id) {
  const bool reduces = program.RulesAt(id).kind == OpKind::kReduction;
  return program.TypeOf(reduces ? program.OperandsOf(id)[0] : id).shape;
}

bool ReadsInStep(const Program& program, Id user, Id operand) {
  return RunsInLoop(program, user) && program.RulesAt(operand).kind == OpKind::kElementwise &&
         program.TypeOf(operand).shape == DomainOf(program, user) &&
         !IsTableOf(program, user, operand);
}

bool IsTableOf(const Program& program, Id user, Id operand) {
  return program.instructions[user].op == Op::kLookUp && program.OperandsOf(user)[0] == operand;
}

bool OnlyChangesUnitAxes(const Program& program, Id id) {
  const auto spanning = std::views::filter([](int64_t size) { return size != 1; });
  return program.instructions[id].op == Op::kReshape &&
         std::ranges::equal(program.TypeOf(id).shape | spanning,
                            program.TypeOf(program.OperandsOf(id)[0]).shape | spanning);
}

bool IsShortStack(const Program& program, Id id) {
  const Instruction& instruction = program.instructions[id];
  if (instruction.op != Op::kConcat || instruction.operand_count > 4) return false;
  const Shape& shape = program.TypeOf(id).shape;
  return program.Attr<Axis>(id).axis == shape.rank() - 1 &&
         std::ranges::all_of(program.OperandsOf(id),
                             [&](Id part) { return program.TypeOf(part).shape[-1] == 1; });
}

kernels::Vector LowerElement(Value y, Vectors operands) {
  const OpRules& rules = RulesOf(y.op());
  // The negation of the lowest integer wraps.
  bool is_exact = rules.is_exact && (kernels::IsFloat(y.dtype()) || y.op() == Op::kCopy);
  for (int i = 0; is_exact && i < std::ssize(operands); ++i)
    is_exact = y[i].dtype() == y.dtype() || y[i].dtype() == boolean;
  const kernels::Vector value = rules.lower(operands, y);
  return is_exact || y.op() == Op::kCast ? value : RoundTo(value, y.dtype());
}

int CostOf(Value y) {
  kernels::VectorCode code;
  std::vector<kernels::Vector> operands;
  for (int i = 0; i < y.instruction().operand_count; ++i) {
    operands.push_back(Load(code, y[i].dtype(), i));
  }
  RulesOf(y.instruction().op).lower(operands, y);
  int cost = 0;
  for (const kernels::VectorInstruction& instruction : code) {
    using enum kernels::Opcode;
    if (instruction.opcode != kLoad && instruction.opcode != kConstant) ++cost;
  }
  return cost;
}

std::vector<Id> LoopLeaders(const Program& program, int64_t min_size) {
  std::vector<Id> leader(program.size());
  std::iota(leader.begin(), leader.end(), 0);
  const auto find = [&](Id id) {
    while (leader[id] != id) id = leader[id] = leader[leader[id]];
    return id;
  };
  for (Id id = 0; id < program.size(); ++id) {
    if (!RunsInLoop(program, id)) continue;
    for (const Id operand : program.OperandsOf(id)) {
      if (ReadsInStep(program, id, operand) && program.TypeOf(operand).size() >= min_size)
        leader[find(id)] = find(operand);
    }
  }
  for (Id id = 0; id < program.size(); ++id) leader[id] = find(id);
  return leader;
}

}  // namespace lull::graph
