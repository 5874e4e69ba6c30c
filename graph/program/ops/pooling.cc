// Pools, each linear in its first operand, and their transposes.
#include <array>

#include "graph/program/ops/batch.h"
#include "graph/program/ops/tables.h"
#include "graph/program/ops/window.h"
#include "graph/program/value.h"

namespace lull::graph {
namespace {

using kernels::View;

template <Op kTranspose>
Value PullPool(Value y, Value cotangent, int i) {
  if (i != 0) return {};
  return y.instruction().operand_count == 1
             ? Emit(kTranspose, y[0].type(), {cotangent}, y.attribute())
             : Emit(kTranspose, y[0].type(), {cotangent, y[1]}, y.attribute());
}

template <Op kTranspose>
Value PoolReaches(Value y, Value flags, int i) {
  return 0 < PullPool<kTranspose>(y, CastTo(flags, y.dtype()), i);
}

Value BatchPool(const Batch& x) {
  const Value values = Fold(x.Spread(0), 0);
  return x.operands.size() == 1 ? x.RepeatFolded({values}, 0)
                                : x.RepeatFolded({values, Fold(x.Spread(1), 0)}, 0);
}

template <bool kSpreads>
auto DescribePool(Value y, Views x, const View& out) {
  const Shape input = kSpreads ? y.shape() : y[0].shape();
  const Shape output = kSpreads ? y[0].shape() : y.shape();
  const auto [down, across] = y.Attr<Window>();
  return kernels::PoolKernel{
      .spreads = kSpreads,
      .dtype = y.dtype(),
      .batch = input[0],
      .channels = input[1],
      .sweep = {{{down, input[2], output[2]}, {across, input[3], output[3]}}},
      .values = x[0]->address,
      .guide = x.size() == 2 ? std::optional(x[1]->address) : std::nullopt,
      .out = out.address};
}

bool FitsPool(Value y) {
  return y.shape().rank() == 4 && y[0].shape().rank() == 4 && y.dtype() == y[0].dtype() &&
         Part(y.shape(), 0, 2) == Part(y[0].shape(), 0, 2);
}

template <Op kTranspose, bool kSpreads>
constexpr OpRules Pool(Op op, const char* name) {
  return {.op = op,
          .name = name,
          .kind = OpKind::kKernel,
          .attribute = kAttribute<Window>,
          .is_pure = Always,
          .is_batchable = Always,
          .fits = FitsPool,
          .pullback = PullPool<kTranspose>,
          .reaches = PoolReaches<kTranspose>,
          .batch = BatchPool,
          .order = [](Op, int, int rank) { return ChannelsLast(rank); },
          .kernel = kKernel<DescribePool<kSpreads>>};
}

constexpr auto kPoolingOps = std::to_array<OpRules>({
    Pool<Op::kMaxUnpool, false>(Op::kMaxPool, "max_pool"),
    Pool<Op::kMaxPool, true>(Op::kMaxUnpool, "max_unpool"),
    Pool<Op::kSumUnpool, false>(Op::kSumPool, "sum_pool"),
    Pool<Op::kSumPool, true>(Op::kSumUnpool, "sum_unpool"),
});

}  // namespace

std::span<const OpRules> PoolingOps() { return kPoolingOps; }

}  // namespace lull::graph
