#include <algorithm>
#include <array>
#include <ranges>
#include <utility>

#include "graph/passes/passes.h"
#include "graph/program/rewrite.h"
#include "graph/program/value.h"

namespace lull::graph {
namespace {

// The kernel whose results are the concat's operands, in order, and have no other use. Or kNone.
Id KernelBehind(Program& program, Id concat, std::span<const int32_t> uses) {
  if (program.instructions[concat].op != Op::kConcat) return kNone;
  const std::span<const Id> parts = program.OperandsOf(concat);
  if (program.instructions[parts[0]].op != Op::kResult) return kNone;
  const Id kernel = program.OperandsOf(parts[0])[0];
  for (int64_t number = 0; const Id part : parts) {
    if (program.instructions[part].op != Op::kResult || program.OperandsOf(part)[0] != kernel ||
        program.Attr<Number>(part).value != number++ || uses[part] != 1)
      return kNone;
  }
  const size_t count = program.RulesAt(kernel).result_types(Value(program, kernel)).size();
  return count == parts.size() && std::cmp_equal(uses[kernel], count) ? kernel : kNone;
}

}  // namespace

Program JoinResults(Program program) {
  if (std::ranges::count(program.instructions, Op::kResult, &Instruction::op) == 0) return program;
  const std::vector<int32_t> uses = CountUses(program);
  const auto joins = [&](Id id) { return KernelBehind(program, id, uses) != kNone; };
  if (std::ranges::none_of(std::views::iota(0, program.size()), joins)) return program;
  Rewrite copy(program);
  for (Id id = 0; id < program.size(); ++id) {
    const Id kernel = KernelBehind(program, id, uses);
    if (kernel == kNone) {
      copy.Keep(id);
      continue;
    }
    copy.renamed[id] = copy.Append(id, std::array{copy.renamed[kernel]});
    copy.result.instructions.back().op = Op::kJoinedResults;
  }
  return Simplify(std::move(copy).Finish());
}

}  // namespace lull::graph
