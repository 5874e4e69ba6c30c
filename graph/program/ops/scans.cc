// Ops that walk along one axis: running totals, recurrences and sorting.
#include <algorithm>
#include <array>
#include <vector>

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

auto DescribeSort(Value y, Views x, const kernels::View& out) {
  return kernels::SortKernel{Around(y.type(), y.Attr<Axis>().axis), y.dtype(), x[0]->address,
                             out.address};
}

std::vector<Value> SortByIndices(Value y, Values x) {
  const int axis = y.Attr<Axis>().axis;
  const auto [outer, length, inner_bytes] = Around(y.type(), axis);
  const int64_t inner = inner_bytes / kernels::SizeOf(y.dtype());
  const Value lines = ReshapeTo(x[0], {outer, length, inner});
  const Value order = Emit(Op::kArgsort, {lines.shape(), i64}, {lines}, Directed{1});
  const Value firsts =
      SliceOf(Iota(y.program(), lines.shape()), 1, 0, std::min<int64_t>(length, 1));
  const Value sorted =
      Emit(Op::kTake, {lines, firsts + order * static_cast<double>(inner)}, TakeAxes{0, 3});
  return {ReshapeTo(sorted, y.shape())};
}

auto DescribePositions(Value y, Views x, const kernels::View& out) {
  const int last = y.shape().rank() - 1;
  return kernels::PositionsKernel{Around(y.type(), last).outer, y[0].shape()[last], y.shape()[last],
                                  x[0]->address, out.address};
}

// The positions that are not wanted all land in one place past the end of their row.
std::vector<Value> PositionsByScatter(Value y, Values x) {
  Program& program = y.program();
  const int last = y.shape().rank() - 1;
  const int64_t rows = Around(y.type(), last).outer, length = x[0].shape()[last],
                capacity = y.shape()[last];
  const Value flags = ReshapeTo(x[0], {rows, length});
  const Value slots = Emit(Op::kCumsum, {CastTo(flags, i64)}, Directed{1}) - 1;
  const Value spare = slots.Constant(static_cast<double>(capacity));
  const Value places = Where(flags, Emit(Op::kMinimum, {slots, spare}), spare) +
                       Iota(program, {rows, 1}) * static_cast<double>(capacity + 1);
  const Value all =
      Emit(Op::kScatterAssign,
           {Fill(program, {{rows * (capacity + 1)}, i64}, 0), places,
            ReshapeTo(BroadcastTo(Iota(program, {length}), flags.shape()), {rows * length})});
  return {ReshapeTo(SliceOf(ReshapeTo(all, {rows, capacity + 1}), 1, 0, capacity), y.shape())};
}

bool FitsPositions(Value y) {
  return AgreeBeside(y.type(), {y[0].shape(), i64}, y.shape().rank() - 1) &&
         y[0].dtype() == boolean;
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
    {.op = Op::kSort,
     .name = "sort",
     .kind = OpKind::kKernel,
     .attribute = kAttribute<Axis>,
     .is_pure = Always,
     .is_batchable = Always,
     .infer = SameType,
     .decompose = SortByIndices,
     .batch = BatchAlongAxis<Axis>,
     .kernel = kKernel<DescribeSort>},
    {.op = Op::kPositions,
     .name = "positions",
     .kind = OpKind::kKernel,
     .is_pure = Always,
     .is_batchable = Always,
     .zero_without_terms = true,
     .fits = FitsPositions,
     .decompose = PositionsByScatter,
     .batch = BatchAlike,
     .kernel = kKernel<DescribePositions>},
});

}  // namespace

std::span<const OpRules> ScanOps() { return kScanOps; }

}  // namespace lull::graph
