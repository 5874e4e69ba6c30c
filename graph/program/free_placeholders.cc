#include "graph/program/free_placeholders.h"

#include <algorithm>
#include <utility>

#include "graph/program/loop.h"

namespace lull::graph {

void FreePlaceholders::Extend(const Program& program, Id last) {
  own_.resize(last + 1);
  of_.reserve(own_.capacity());
  for (auto id = static_cast<Id>(of_.size()); id <= last; ++id) {
    PlaceholderSets::Set& set = of_.emplace_back();
    const Instruction& instruction = program.instructions[id];
    const Op op = instruction.op;
    const std::span<const Id> operands = program.OperandsOf(id);
    if (op == Op::kLoop)
      own_[id] = sets_.Of(LoopOp<Id>::Unpack(instruction.attribute, operands).placeholders());
    if (op == Op::kVmap)
      own_[id] = sets_.Of(operands.first(program.Attr<VmapSpec>(id).placeholders));
    // A rule depends on no placeholder that its op does not, other than its own.
    if (instruction.input != kNone || op == Op::kRule || op == Op::kVersion) continue;
    const PlaceholderSets::Set bound = own_[IsLoopResult(op) ? operands[0] : id];
    for (const Id operand : operands) {
      if (of_[operand] != PlaceholderSets::kEmpty)
        set = sets_.Union(set, sets_.Without(of_[operand], bound));
    }
    if (op == Op::kPlaceholder ||
        (set == PlaceholderSets::kEmpty && HasUnknownSize(program.TypeOf(id))))
      set = sets_.Of({&id, 1});
  }
}

std::vector<bool> AbstractValues(const Program& program) {
  std::vector<bool> abstract(program.size());
  if (std::ranges::find(program.instructions, Op::kPlaceholder, &Instruction::op) ==
      program.instructions.end())
    return abstract;
  FreePlaceholders free;
  for (Id id = program.size() - 1; id >= 0; --id)
    abstract[id] = free.SetOf(program, id) != PlaceholderSets::kEmpty;
  return abstract;
}

}  // namespace lull::graph
