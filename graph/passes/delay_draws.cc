#include <algorithm>
#include <utility>
#include <vector>

#include "graph/passes/passes.h"
#include "graph/passes/rewrite.h"

namespace lull::graph {
namespace {

std::vector<bool> NeedsNoData(const Program& program) {
  std::vector<bool> free(program.size());
  for (Id id = 0; id < program.size(); ++id) {
    const Op op = program.instructions[id].op;
    free[id] = op == Op::kFill ||
               (RulesOf(op).kind != OpKind::kSource && !HasEffect(op) &&
                std::ranges::all_of(program.OperandsOf(id), [&](Id x) { return free[x]; }));
  }
  return free;
}

}  // namespace

Program DelayDraws(Program program) {
  if (std::ranges::count(program.instructions, Op::kRandom, &Instruction::op) < 2) return program;
  const std::vector<bool> free = NeedsNoData(program);
  Rewrite copy(program);
  const auto add = [&](Id id) { copy.Demand(id, copy.renamed, [](Id) { return kNone; }); };
  for (Id id = 0; id < program.size(); ++id) {
    if (!free[id]) add(id);
  }
  std::ranges::for_each(program.outputs, add);
  return std::move(copy).Finish();
}

}  // namespace lull::graph
