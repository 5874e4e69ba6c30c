#include <algorithm>
#include <ranges>
#include <utility>
#include <vector>

#include "graph/passes/passes.h"
#include "graph/program/free_placeholders.h"
#include "graph/program/ops/matrices.h"
#include "graph/program/rewrite.h"

namespace lull::graph {
namespace {

// Fewer rows are multiplied by dots, with no packing. With more, it is a small part of the work.
constexpr int64_t kMinTurnedRows = 5, kMaxTurnedRows = 32;
// A smaller weight is packed in no time, and a larger would not stay in the caches.
constexpr int64_t kMinTurnedBytes = 8 << 10, kMaxTurnedBytes = 1 << 20;
constexpr int64_t kMinTurnedIterations = 4;

}  // namespace

Program TurnLoopWeights(Program program) {
  FreePlaceholders free;
  const auto is_long_loop = [&](Id id) {
    return program.instructions[id].op == Op::kLoop &&
           program.TypeOf(id).shape[0] >= kMinTurnedIterations;
  };
  const auto turns = [&](Id id) {
    const Instruction& x = program.instructions[id];
    if (x.op != Op::kMatmul || x.from.device != kHost || !program.Attr<Matmul>(id).transposes_b)
      return false;
    const Id b = program.OperandsOf(id)[1];
    const Type &own = program.TypeOf(id), &weight = program.TypeOf(b);
    return own.shape.rank() == 2 && own.shape[0] >= kMinTurnedRows &&
           own.shape[0] <= kMaxTurnedRows && weight.dtype == kernels::LaneOf(own.dtype) &&
           weight.bytes() >= kMinTurnedBytes && weight.bytes() <= kMaxTurnedBytes &&
           free.Of(program, b).empty() && !free.Of(program, id).empty();
  };
  const auto ids = std::views::iota(0, program.size());
  if (std::ranges::none_of(ids, is_long_loop) || std::ranges::none_of(ids, turns)) return program;
  Rewrite copy(program);
  std::vector<Id> turned(program.size(), kNone);
  for (const Id id : ids) {
    if (!turns(id)) {
      copy.Keep(id);
      continue;
    }
    std::vector<Id> operands = copy.OperandsOf(id);
    Id& weight = turned[program.OperandsOf(id)[1]];
    if (weight == kNone) weight = Transposed({copy.result, operands[1]}).id();
    operands[1] = weight;
    copy.renamed[id] = copy.Append(id, operands);
    copy.result.instructions.back().attribute = Matmul{program.TypeOf(id).dtype};
  }
  return std::move(copy).Finish();
}

}  // namespace lull::graph
