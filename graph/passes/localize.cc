#include "graph/passes/localize.h"

#include <algorithm>

#include "graph/program/value.h"
#include "kernels/memory/hash_map.h"

namespace lull::graph {
namespace {

// Numbers each key by its place in a list.
class Numbering {
 public:
  explicit Numbering(std::vector<int32_t>& keys) : keys_(keys) {}

  int32_t operator()(int32_t key) {
    const auto [entry, is_new] = numbers_.try_emplace(key, keys_.size());
    if (is_new) keys_.push_back(key);
    return entry->second;
  }

 private:
  std::vector<int32_t>& keys_;
  HashMap<int32_t, int32_t> numbers_;
};

void NumberArguments(LoopCut::Piece& piece, const Program& whole) {
  Program& program = piece.program;
  const int32_t first = program.loop ? LoopSignature::kArguments : 0;
  Numbering number(piece.arguments);
  for (const Instruction& instruction : program.instructions) {
    if (instruction.argument != kNone && instruction.argument < whole.argument_count)
      number(instruction.argument);
  }
  program.argument_count = first + static_cast<int32_t>(piece.arguments.size());
  for (Instruction& instruction : program.instructions) {
    int32_t& argument = instruction.argument;
    if (argument == kNone) continue;
    argument = argument == kIndexArgument ? LoopSignature::kIndex
               : argument < whole.argument_count
                   ? first + number(argument)
                   : ConstantArgument(program, whole.constants[argument - whole.argument_count]);
  }
}

void NumberSources(LoopCut::Piece& piece) {
  Program& body = piece.program;
  // What a mark finds has its source inside it.
  if (std::ranges::count(body.instructions, Op::kMark, &Instruction::op) > 0) return;
  Numbering number(piece.sources);
  for (Id id = 0; id < body.size(); ++id) {
    Instruction& instruction = body.instructions[id];
    if (instruction.from.source != kNone) instruction.from.source = number(instruction.from.source);
    if (instruction.op == Op::kBarrier) instruction.attribute = Number{id};
    if (!CanFail(instruction.op)) continue;
    auto check = body.Attr<CheckTag>(id);
    check.id = number(check.id);
    instruction.attribute = check;
  }
}

}  // namespace

void Localize(LoopCut::Piece& piece, const Program& whole) {
  NumberArguments(piece, whole);
  for (Instruction& instruction : piece.program.instructions) {
    if (RulesOf(instruction.op).attribute.is_wide)
      instruction.attribute = piece.program.Intern(whole.WideAttributeOf(instruction));
  }
  if (piece.program.loop) NumberSources(piece);
}

}  // namespace lull::graph
