// Ops that walk along one axis: running totals, recurrences and sorting.
#include <array>

#include "graph/ops/batch.h"
#include "graph/ops/tables.h"
#include "graph/shapes.h"
#include "graph/value.h"

namespace lull::graph {
namespace {

int64_t OtherWay(int64_t attribute) { return PackStep(AxisOf(attribute), -StepOf(attribute)); }

// Each element reaches the totals after it, so its cotangent is their total, taken the other way.
Value PullCumsum(Value y, Value cotangent, int /*i*/) {
  return Emit(Op::kCumsum, {cotangent}, OtherWay(y.attribute()));
}

// Each element's predecessor in that direction, and zero for the first.
Value Previous(Value x, int64_t attribute) {
  const int axis = AxisOf(attribute);
  const int64_t length = x.shape()[axis];
  if (length == 0) return x;
  const bool forwards = StepOf(attribute) > 0;
  const Value rest = SliceOf(x, axis, forwards ? 0 : 1, length - 1);
  return Emit(Op::kEmbed, x.type(), {rest, x.Constant(0)}, PackStep(axis, 1),
              ConstantArgument(x.program(), forwards ? 1 : 0));
}

// The cotangent obeys a recurrence too. Nothing is divided, so it is right where a factor is zero.
Value PullRecurrence(Value y, Value cotangent, int i) {
  const int64_t back = OtherWay(y.attribute());
  const Value total = Emit(Op::kRecurrence, {cotangent, Previous(y[1], back)}, back);
  return i == 0 ? total : total * Previous(y, y.attribute());
}

Value ReachesEarlier(Value y, Value flags, int i) {
  return 0 < PullCumsum(y, CastTo(flags, f32), i);
}

kernels::Kernel DescribeScan(Value y, Views x, const kernels::View& out) {
  return kernels::ScanKernel{.layout = Around(y.type(), AxisOf(y.attribute())),
                             .dtype = y.dtype(),
                             .backwards = StepOf(y.attribute()) < 0,
                             .terms = x[0]->address,
                             .factors = x.size() > 1 ? std::optional(x[1]->address) : std::nullopt,
                             .out = out.address};
}

kernels::Kernel DescribeArgsort(Value y, Views x, const kernels::View& out) {
  const int axis = AxisOf(y.attribute());
  return kernels::ArgsortKernel{.layout = Around(y[0].type(), axis),
                                .dtype = y[0].dtype(),
                                .descending = StepOf(y.attribute()) < 0,
                                .count = y.shape()[axis],
                                .values = x[0]->address,
                                .out = out.address};
}

constexpr auto kOps = std::to_array<OpRules>({
    {.op = Op::kCumsum,
     .name = "cumsum",
     .kind = OpKind::kKernel,
     .infer = SameType,
     .pullback = PullCumsum,
     .reaches = ReachesEarlier,
     .batch = BatchAlongAxis,
     .kernel = DescribeScan},
    {.op = Op::kRecurrence,
     .name = "recurrence",
     .kind = OpKind::kKernel,
     .infer = SameType,
     .slope = Slope::kSingular,
     .pullback = PullRecurrence,
     .reaches = ReachesEarlier,
     .batch = BatchAlongAxis,
     .kernel = DescribeScan},
    {.op = Op::kArgsort,
     .name = "argsort",
     .kind = OpKind::kKernel,
     .batch = BatchAlongAxis,
     .kernel = DescribeArgsort},
});

}  // namespace

std::span<const OpRules> ScanOps() { return kOps; }

}  // namespace lull::graph
