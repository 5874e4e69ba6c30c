#include "graph/program/fusibility.h"

#include <numeric>

#include "kernels/ir/vector_math.h"

namespace lull::graph {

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
         program.TypeOf(operand).shape == DomainOf(program, user);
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
    constexpr int kCallCost = 200;  // The math library takes one lane at a time.
    if (instruction.opcode != kLoad && instruction.opcode != kConstant)
      cost += instruction.opcode == kCall ? kCallCost : 1;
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
