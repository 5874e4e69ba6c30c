#include <algorithm>
#include <ranges>
#include <utility>

#include "graph/passes/passes.h"
#include "graph/program/rewrite.h"
#include "graph/program/value.h"

namespace lull::graph {
namespace {

// The examples' totals must be enough to keep a GPU's threads busy, and few enough to wait.
constexpr int64_t kMinStagedTerms = 1 << 20, kMinTotals = 8 << 10, kMaxTotals = 64 << 10;

bool SumsRowsOfExamples(const Program& program, Id id) {
  if (program.instructions[id].op != Op::kSum) return false;
  const Type &terms = program.TypeOf(program.OperandsOf(id)[0]), &sums = program.TypeOf(id);
  if (terms.shape.rank() != 3 || sums.shape != Shape{1, 1, terms.shape[2]}) return false;
  const int64_t totals = terms.shape[0] * terms.shape[2];
  return terms.size() >= kMinStagedTerms && terms.shape[0] > 1 && totals >= kMinTotals &&
         totals <= kMaxTotals;
}

}  // namespace

Program SumInStages(Program program) {
  const auto ids = std::views::iota(0, program.size());
  if (std::ranges::none_of(ids, [&](Id id) { return SumsRowsOfExamples(program, id); }))
    return program;
  Rewrite copy(program);
  for (const Id id : ids) {
    if (!SumsRowsOfExamples(program, id)) {
      copy.Keep(id);
      continue;
    }
    copy.result.build.appending = program.instructions[id].from;
    const Value terms(copy.result, copy.OperandsOf(id)[0]);
    copy.renamed[id] = Emit(Op::kSum, {Emit(Op::kSum, {terms}, AxisSet{1})}, AxisSet{0}).id();
  }
  copy.result.build.appending = {};
  return std::move(copy).Finish();
}

}  // namespace lull::graph
