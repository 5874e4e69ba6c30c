// No bit changes: relu keeps order, and where it makes a tie, no element gets a gradient.
#include <algorithm>
#include <array>

#include "graph/passes/passes.h"
#include "graph/passes/rewrite.h"

namespace lull::graph {

Program PoolFirst(Program program) {
  if (std::ranges::count(program.instructions, Op::kMaxPool, &Instruction::op) == 0) return program;
  const std::vector<int32_t> uses = CountUses(program);
  Rewrite copy(program);
  for (Id id = 0; id < program.size(); ++id) {
    const Instruction& pool = program.instructions[id];
    const Id relu = pool.op == Op::kMaxPool ? program.OperandsOf(id)[0] : kNone;
    const auto matches = [&](const Instruction& before) {
      // It is both the pool's values and its guide.
      return before.op == Op::kRelu && uses[relu] == 2 && program.OperandsOf(id)[1] == relu &&
             before.has_history == pool.has_history && before.input == kNone && pool.input == kNone;
    };
    if (relu == kNone || !matches(program.instructions[relu])) {
      copy.Keep(id);
      continue;
    }
    const Id x = copy.OperandsOf(relu)[0];
    const Id pooled = copy.Append(id, std::array{x, x});
    copy.renamed[id] =
        copy.result.Append(program.instructions[relu], program.TypeOf(id), std::array{pooled});
  }
  return std::move(copy).Finish();
}

}  // namespace lull::graph
