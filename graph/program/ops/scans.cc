// Ops that walk along one axis: running totals, recurrences and sorting.
#include <array>

#include "graph/base/shapes.h"
#include "graph/program/ops/batch.h"
#include "graph/program/ops/tables.h"
#include "graph/program/value.h"

namespace lull::graph {
namespace {

// Each element reaches the totals after it, so its cotangent is their total, taken the other way.
Value PullCumsum(Value y, Value cotangent, int /*i*/) {
  return Emit(Op::kCumsum, {cotangent}, y.Attr<Directed>().Reversed());
}

// Each element's predecessor in that direction, and zero for the first.
Value Previous(Value x, Directed way) {
  const int axis = way.axis;
  const int64_t length = x.shape()[axis];
  if (length == 0) return x;
  const bool forwards = !way.reverse;
  const Value rest = SliceOf(x, axis, forwards ? 0 : 1, length - 1);
  return Emit(Op::kPad, x.type(), {rest, x.Constant(0)}, Strided(axis, 1),
              ConstantArgument(x.program(), forwards ? 1 : 0));
}

// The cotangent obeys a recurrence too. Nothing is divided, so it is right where a factor is zero.
Value PullRecurrence(Value y, Value cotangent, int i) {
  const Directed back = y.Attr<Directed>().Reversed();
  const Value total = Emit(Op::kRecurrence, {cotangent, Previous(y[1], back)}, back);
  return i == 0 ? total : total * Previous(y, y.Attr<Directed>());
}

Value ReachesEarlier(Value y, Value flags, int i) {
  return 0 < PullCumsum(y, CastTo(flags, f32), i);
}

auto DescribeScan(Value y, Views x, const kernels::View& out) {
  return kernels::ScanKernel{.layout = Around(y.type(), y.Attr<Directed>().axis),
                             .dtype = y.dtype(),
                             .backwards = y.Attr<Directed>().reverse,
                             .terms = x[0]->address,
                             .factors = x.size() > 1 ? std::optional(x[1]->address) : std::nullopt,
                             .out = out.address};
}

auto DescribeArgsort(Value y, Views x, const kernels::View& out) {
  const int axis = y.Attr<Directed>().axis;
  return kernels::ArgsortKernel{.layout = Around(y[0].type(), axis),
                                .dtype = y[0].dtype(),
                                .descending = y.Attr<Directed>().reverse,
                                .count = y.shape()[axis],
                                .values = x[0]->address,
                                .out = out.address};
}

bool FitsArgsort(Value y) {
  const int axis = y.Attr<Directed>().axis;
  return AgreeBeside(y.type(), {y[0].shape(), i64}, axis) && y.shape()[axis] <= y[0].shape()[axis];
}

constexpr auto kScanOps = std::to_array<OpRules>({
    {.op = Op::kCumsum,
     .name = "cumsum",
     .kind = OpKind::kKernel,
     .attribute = kAttribute<Directed>,
     .is_pure = Always,
     .is_batchable = Always,
     .infer = SameType,
     .pullback = PullCumsum,
     .reaches = ReachesEarlier,
     .batch = BatchAlongAxis<Directed>,
     .kernel = kKernel<DescribeScan>},
    {.op = Op::kRecurrence,
     .name = "recurrence",
     .kind = OpKind::kKernel,
     .attribute = kAttribute<Directed>,
     .is_pure = Always,
     .is_batchable = Always,
     .infer = SameType,
     .slope = Slope::kSingular,
     .pullback = PullRecurrence,
     .reaches = ReachesEarlier,
     .batch = BatchAlongAxis<Directed>,
     .kernel = kKernel<DescribeScan>},
    {.op = Op::kArgsort,
     .name = "argsort",
     .kind = OpKind::kKernel,
     .attribute = kAttribute<Directed>,
     .is_pure = Always,
     .is_batchable = Always,
     .fits = FitsArgsort,
     .batch = BatchAlongAxis<Directed>,
     .kernel = kKernel<DescribeArgsort>},
});

}  // namespace

std::span<const OpRules> ScanOps() { return kScanOps; }

}  // namespace lull::graph
