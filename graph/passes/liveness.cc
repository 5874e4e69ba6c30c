#include "graph/passes/liveness.h"

#include <algorithm>

namespace lull::graph {

bool IsZeros(const Program& program, Id id) {
  const auto is_empty = [&](Id value) { return program.TypeOf(value).size() == 0; };
  return is_empty(id) || (program.RulesAt(id).zero_without_terms &&
                          std::ranges::any_of(program.OperandsOf(id), is_empty));
}

std::span<const Id> Needs(const Program& program, Id id) {
  const Instruction& instruction = program.instructions[id];
  if (instruction.input != kNone || IsZeros(program, id)) return {};
  const std::span<const Id> operands = program.OperandsOf(id);
  const bool stands_for_first = instruction.op == Op::kVersion || instruction.op == Op::kCustom ||
                                instruction.op == Op::kStored;
  return stands_for_first ? operands.first(1) : operands;
}

std::vector<bool> AbstractValues(const Program& program) {
  std::vector<bool> abstract(program.size());
  const auto first = std::ranges::find(program.instructions, Op::kPlaceholder, &Instruction::op);
  for (auto id = static_cast<Id>(first - program.instructions.begin()); id < program.size(); ++id) {
    abstract[id] = program.instructions[id].op == Op::kPlaceholder ||
                   std::ranges::any_of(Needs(program, id), [&](Id x) { return abstract[x]; });
  }
  return abstract;
}

}  // namespace lull::graph
