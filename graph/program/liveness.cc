#include "graph/program/liveness.h"

#include <algorithm>

namespace lull::graph {

bool IsZeros(const Program& program, Id id) {
  if (program.RulesAt(id).kind == OpKind::kResult && IsZeros(program, program.OperandsOf(id)[0]))
    return true;
  const auto is_empty = [&](Id value) { return program.TypeOf(value).size() == 0; };
  return is_empty(id) || (program.RulesAt(id).zero_without_terms &&
                          std::ranges::any_of(program.OperandsOf(id), is_empty));
}

std::span<const Id> Needs(const Program& program, Id id) {
  const Instruction& instruction = program.instructions[id];
  if (instruction.input != kNone || IsZeros(program, id)) return {};
  const std::span<const Id> operands = program.OperandsOf(id);
  return StandsForFirst(instruction.op) ? operands.first(1) : operands;
}

}  // namespace lull::graph
