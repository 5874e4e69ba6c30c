// No bit changes: relu keeps order, and where it makes a tie, no element gets a gradient.
#include <algorithm>
#include <array>

#include "graph/passes/passes.h"
#include "graph/program/rewrite.h"

namespace lull::graph {
namespace {

// The relu that only this pool uses, perhaps through the reshape that gives one image a batch axis.
// It is kNone if there is none.
Id ReluIn(const Program& program, Id pool, std::span<const int32_t> uses) {
  if (program.instructions[pool].op != Op::kMaxPool) return kNone;
  const auto moves = [&](Id id) {
    const Instruction& instruction = program.instructions[id];
    return instruction.input == kNone &&
           instruction.has_history == program.instructions[pool].has_history;
  };
  // They are both the pool's values and its guide.
  const Id images = program.OperandsOf(pool)[0];
  if (program.OperandsOf(pool)[1] != images || uses[images] != 2) return kNone;
  const bool reshaped = program.instructions[images].op == Op::kReshape;
  const Id relu = reshaped ? program.OperandsOf(images)[0] : images;
  const bool matches = program.instructions[relu].op == Op::kRelu && (!reshaped || uses[relu] == 1);
  return matches && moves(pool) && moves(images) && moves(relu) ? relu : kNone;
}

}  // namespace

std::optional<Program> PoolFirst(const Program& program) {
  if (std::ranges::count(program.instructions, Op::kMaxPool, &Instruction::op) == 0)
    return std::nullopt;
  const std::vector<int32_t> uses = CountUses(program);
  Rewrite copy(program);
  for (Id id = 0; id < program.size(); ++id) {
    const Id relu = ReluIn(program, id, uses);
    if (relu == kNone) {
      copy.Keep(id);
      continue;
    }
    Id x = copy.OperandsOf(relu)[0];
    if (const Id images = program.OperandsOf(id)[0]; images != relu) {
      x = copy.Append(images, std::array{x});
    }
    const Id pooled = copy.Append(id, std::array{x, x});
    copy.renamed[id] =
        copy.result.Append(program.instructions[relu], program.TypeOf(id), std::array{pooled});
  }
  return std::move(copy).Finish();
}

}  // namespace lull::graph
