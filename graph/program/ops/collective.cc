// The op that exchanges an array with the other ranks. Each kind is linear, and is the transpose of
// another.

#include <array>

#include "graph/program/ops/tables.h"
#include "graph/program/value.h"
#include "kernels/job.h"

namespace lull::graph {
namespace {

Type InferCollective(Types operands, Attribute attribute) {
  const auto& [shape, dtype] = *operands[0];
  const int64_t ranks = kernels::JobTransport()->world_size;
  switch (attribute.As<Collective>().kind) {
    case Collective::kAllGather: return {WithSize(shape, 0, shape[0] * ranks), dtype};
    case Collective::kReduceScatter: return {WithSize(shape, 0, shape[0] / ranks), dtype};
    default: return *operands[0];
  }
}

Value PullCollective(Value y, Value cotangent, int i) {
  if (i > 0) return {};
  const Collective forward = y.Attr<Collective>();
  const Collective backward{
      .kind = forward.kind == Collective::kAllGather       ? Collective::kReduceScatter
              : forward.kind == Collective::kReduceScatter ? Collective::kAllGather
                                                           : Collective::kAllReduce,
      .device = forward.device,
      .in_derivative = true};
  const Value total =
      Emit(Op::kCollective, {CastTo(cotangent, kernels::LaneOf(y.dtype()))}, backward);
  if (forward.kind != Collective::kBroadcast) return total;
  // The others must use the sum too, or it would be dead code for them.
  const bool is_root = kernels::JobTransport()->rank == forward.root;
  return Where(Fill(y.program(), {{}, boolean}, is_root ? 1 : 0), total, total.Constant(0));
}

auto DescribeCollective(Value y, Views x, const kernels::View& out) {
  const Collective what = y.Attr<Collective>();
  return kernels::CollectiveKernel{.kind = what.kind,
                                   .root = what.root,
                                   .in_derivative = what.in_derivative,
                                   .dtype = y.dtype(),
                                   .dims = kernels::ToDims(y[0].shape()),
                                   .follows_checks = what.follows_checks,
                                   .values = x[0]->address,
                                   .out = out.address};
}

constexpr auto kCollectiveOps = std::to_array<OpRules>({
    {.op = Op::kCollective,
     .name = "collective",
     .kind = OpKind::kKernel,
     .attribute = kAttribute<Collective>,
     .is_pure = Never,
     .is_batchable = Never,
     .worth_keeping = true,
     .infer = InferCollective,
     .pullback = PullCollective,
     .kernel = kKernel<DescribeCollective>},
});

}  // namespace

std::span<const OpRules> CollectiveOps() { return kCollectiveOps; }

}  // namespace lull::graph
