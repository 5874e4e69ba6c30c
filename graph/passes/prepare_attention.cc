#include <algorithm>
#include <limits>
#include <ranges>
#include <utility>
#include <vector>

#include "graph/base/shapes.h"
#include "graph/passes/passes.h"
#include "graph/program/ops/attention.h"
#include "graph/program/rewrite.h"
#include "graph/program/value.h"
#include "kernels/memory/hash_map.h"

namespace lull::graph {
namespace {

// Fused kernels take no fewer queries. A larger mask would be too large in floats.
constexpr int64_t kMinFusedQueries = 64, kMaxWidenedMask = 1 << 26;

bool MayBeFused(const Program& program, Id id) {
  const Op op = program.instructions[id].op;
  if (op != Op::kAttention && op != Op::kAttentionGradients) return false;
  const Type& q = program.TypeOf(program.OperandsOf(id)[kQueries]);
  return kernels::SizeOf(q.dtype) == 2 && q.shape[-2] >= kMinFusedQueries;
}

// The gradients' q may have zeros in the rows that see no key.
bool IsPullbackOf(const Program& program, Id gradients, Id forward) {
  const std::span<const Id> own = program.OperandsOf(gradients), x = program.OperandsOf(forward);
  const bool has_zeros = program.instructions[own[kQueries]].op == Op::kWhere &&
                         program.OperandsOf(own[kQueries])[1] == x[kQueries];
  const Instruction &a = program.instructions[gradients], &b = program.instructions[forward];
  return (own[kQueries] == x[kQueries] || has_zeros) && a.from.source == b.from.source &&
         std::ranges::equal(own.subspan(kKeys, x.size() - kKeys), x.subspan(kKeys)) &&
         a.argument == b.argument && program.WideAttributeOf(a) == program.WideAttributeOf(b) &&
         program.TypeOf(forward).dtype == program.TypeOf(x[kQueries]).dtype;
}

// For each kernel of gradients and its forward kernel, the other. Otherwise kNone.
std::vector<Id> PairKernels(const Program& program) {
  std::vector<Id> partners(program.size(), kNone);
  HashMap<int32_t, Id> latest;  // By the argument. IsPullbackOf tells its calls apart.
  for (Id id = 0; id < program.size(); ++id) {
    if (!MayBeFused(program, id)) continue;
    const Instruction& x = program.instructions[id];
    if (x.op == Op::kAttention) {
      latest[x.argument] = id;
    } else if (const auto forward = latest.find(x.argument);
               forward != latest.end() && IsPullbackOf(program, id, forward->second)) {
      partners[partners[id] = forward->second] = id;
    }
  }
  return partners;
}

// The statistics tell which rows see no key, with no pass over the mask.
Value WithoutEmptyRows(Value q, Value statistics) {
  const Shape shape = q.shape();
  const Value by_row =
      BroadcastTo(ReshapeTo(statistics, WithSize(shape, shape.rank() - 1, 1)), shape);
  return Where(by_row == std::numeric_limits<double>::infinity(), q.Constant(0), q);
}

}  // namespace

Program PrepareAttention(Program program) {
  const auto ids = std::views::iota(0, program.size());
  if (std::ranges::none_of(ids, [&](Id id) { return MayBeFused(program, id); })) return program;
  const std::vector<Id> partners = PairKernels(program);
  Rewrite copy(program);
  std::vector<Id> statistics(program.size(), kNone);
  for (const Id id : ids) {
    if (!MayBeFused(program, id)) {
      copy.Keep(id);
      continue;
    }
    Instruction instruction = program.instructions[id];
    copy.result.build.appending = instruction.from;
    std::vector<Id> operands = copy.OperandsOf(id);
    if (const Value mask(copy.result, operands[kMask]);
        mask.dtype() == boolean && mask.type().size() <= kMaxWidenedMask) {
      const Value zero = Fill(copy.result, {{}, copy.result.TypeOf(operands[kQueries]).dtype}, 0);
      operands[kMask] =
          Where(mask, zero, zero.Constant(-std::numeric_limits<double>::infinity())).id();
    }
    const Id partner = partners[id];
    if (partner == kNone || partner < id) {
      if (partner != kNone) {
        const Value kept(copy.result, statistics[partner]);
        operands.insert(operands.end(), {copy.renamed[partner], kept.id()});
        if (const Id q = copy.OperandsOf(partner)[kQueries]; q != operands[kQueries])
          operands[kQueries] = WithoutEmptyRows({copy.result, q}, kept).id();
      }
      copy.renamed[id] = copy.Append(id, operands);
      continue;
    }
    instruction.op = Op::kAttentionAndStatistics;
    const Value both(copy.result,
                     copy.result.Append(instruction, {{}, program.TypeOf(id).dtype}, operands));
    copy.renamed[id] = ResultOf(both, 0).id();
    statistics[id] = ResultOf(both, 1).id();
  }
  copy.result.build.appending = {};
  return Simplify(std::move(copy).Finish());
}

}  // namespace lull::graph
