// Ops that move elements along one axis.
#include <array>

#include "graph/base/call.h"
#include "graph/base/shapes.h"
#include "graph/program/ops/batch.h"
#include "graph/program/ops/tables.h"
#include "graph/program/value.h"

namespace lull::graph {
namespace {

using kernels::View;

Type InferConcat(Types parts, Attribute attribute) {
  const int axis = attribute.As<Axis>().axis;
  const Shape& first = parts[0]->shape;
  Size length = 0;
  for (const Type* part : parts) {
    const Shape& shape = part->shape;
    if (shape != first && (shape.rank() != first.rank() ||
                           !RequireEqual(WithSize(shape, axis, first[axis]), first))) {
      Fail<ShapeError>("shapes ", first, " and ", shape, " may differ only along axis ", axis);
    }
    length = length + shape[axis];
    if (length.code() > kMaxElements) break;  // Before the sum can overflow.
  }
  Type type{WithSize(first, axis, length), parts[0]->dtype};
  CheckShape(type.shape);
  return type;
}

Value PullConcat(Value y, Value cotangent, int i) {
  const Program& program = y.program();
  const int axis = y.Attr<Axis>().axis;
  int64_t start = 0;
  for (const Id part : program.OperandsOf(y.id()).first(i))
    start += program.TypeOf(part).shape[axis];
  return SliceOf(cotangent, axis, start, y[i].shape()[axis]);
}

auto DescribeConcat(Value y, Views x, const View& out) {
  kernels::ConcatKernel kernel{
      .layout = Around(y.type(), y.Attr<Axis>().axis), .dtype = y.dtype(), .out = out.address};
  for (int i = 0; i < std::ssize(x); ++i) {
    kernel.parts.push_back({x[i]->address, y[i].shape()[y.Attr<Axis>().axis]});
  }
  return kernel;
}

// The fill is a host number, so only the values have a derivative.
Value PullPad(Value y, Value cotangent, int i) {
  if (y.instruction().op == Op::kAddToSlice && i == 0) return cotangent;
  return Emit(Op::kSlice, y[i].type(), {cotangent}, y.attribute(), y.instruction().argument);
}

auto DescribePad(Value y, Views x, const View& out) {
  const bool add = y.instruction().op == Op::kAddToSlice;
  const int values = add ? 1 : 0;
  return kernels::PadKernel{.layout = Around(y.type(), y.Attr<Strided>().axis),
                            .dtype = y.dtype(),
                            .add = add,
                            .count = y[values].shape()[y.Attr<Strided>().axis],
                            .step = y.Attr<Strided>().step,
                            .start_argument = y.instruction().argument,
                            .base = x[1 - values]->address,
                            .values = x[values]->address,
                            .out = out.address};
}

bool FitsPad(Value y) { return IsSliceOf(y[0].type(), y.type(), y.Attr<Strided>()); }

bool FitsAddToSlice(Value y) {
  return y.type() == y[0].type() && IsSliceOf(y[1].type(), y.type(), y.Attr<Strided>());
}

Value PullRoll(Value y, Value cotangent, int /*i*/) {
  return Emit(Op::kRoll, cotangent.type(), {cotangent}, y.Attr<Directed>().Reversed(),
              y.instruction().argument);
}

int LastAxis(TakeAxes axes) { return axes.axis + axes.count - 1; }

// With one axis of that size in place of the indexed ones, or with those merged.
Shape Replaced(const Shape& shape, TakeAxes axes, std::optional<Size> size) {
  kernels::Dims dims = kernels::ToDims(shape);
  const int first = axes.axis;
  dims[first] = size.value_or(CountOf(Part(shape, first, LastAxis(axes) + 1))).code();
  dims.erase(dims.begin() + first + 1, dims.begin() + LastAxis(axes) + 1);
  return ToShape(dims);
}

Type InferTake(Types x, Attribute attribute) {
  Type type{Replaced(x[0]->shape, attribute.As<TakeAxes>(), CountOf(x[1]->shape)), x[0]->dtype};
  CheckShape(type.shape);
  return type;
}

Value PullTakeOnto(Value y, Value cotangent, Value sum) {
  const Value merged = ReshapeTo(sum, Replaced(sum.shape(), y.Attr<TakeAxes>(), std::nullopt));
  return ReshapeTo(Emit(Op::kScatterAdd, {merged, y[1], CastTo(cotangent, sum.dtype())},
                        Scatter{y.Attr<TakeAxes>().axis}),
                   sum.shape());
}

Value PullTake(Value y, Value cotangent, int /*i*/, double rest) {
  return PullTakeOnto(y, cotangent,
                      Fill(y.program(), {y[0].shape(), kernels::LaneOf(y.dtype())}, rest));
}

// Indices along an axis that has each element's `length` places in turn.
Value Staggered(const Batch& x, Value indices, int64_t length) {
  return ReshapeTo(indices, {x.count, indices.type().size() / x.count}) +
         Iota(x.y.program(), {x.count, 1}) * static_cast<double>(length);
}

Value BatchTake(const Batch& x) {
  const auto axes = x.y.Attr<TakeAxes>();
  if (!x.Varies(1)) return x.Repeat({x[0], x[1]}, WithNextAxis<TakeAxes>(x.y));
  const int axis = axes.axis;
  const int64_t length = Replaced(x.y[0].shape(), axes, std::nullopt)[axis];
  const Value taken = x.Varies(0)
                          ? Emit(Op::kTake, {MoveAxis(x[0], 0, axis), Staggered(x, x[1], length)},
                                 TakeAxes{axis, axes.count + 1})
                          : Emit(Op::kTake, {x[0], x[1]}, axes);
  return Unfold(taken, axis, x.count);
}

// A copy of a strided source could be far larger than the result.
bool TakeAccepts(int i, const Shape& shape, const View& view) {
  return i == 0 || IsDense(shape, view);
}

auto DescribeTake(Value y, Views x, const View& out) {
  return kernels::TakeKernel{.dims = kernels::ToDims(y[0].shape()),
                             .first_axis = y.Attr<TakeAxes>().axis,
                             .last_axis = LastAxis(y.Attr<TakeAxes>()),
                             .count = y[1].type().size(),
                             .source = *x[0],
                             .indices = x[1]->address,
                             .out = out.address};
}

Value PullScatterAdd(Value y, Value cotangent, int i) {
  return i == 0 ? cotangent : Emit(Op::kTake, {cotangent, y[1]}, TakeAxes{y.Attr<Scatter>().axis});
}

// For each index, whether no later one is equal to it. They lie below the limit.
Value IsLastForItsPlace(Value indices, int64_t limit) {
  Program& program = indices.program();
  const int64_t count = indices.type().size();
  const Value places = ReshapeTo(indices, {count});
  // A table of all the places would cost a small update as much as a large one.
  if (constexpr int64_t kSortCost = 32; count >= limit / kSortCost) {
    const Value order = Iota(program, {count});
    const Value last = Emit(Op::kScatterAssign, {Fill(program, {{limit}, i64}, 0), places, order});
    return Emit(Op::kTake, {last, places}, TakeAxes{}) == order;
  }
  const Value order = Emit(Op::kArgsort, places.type(), {places}, Directed{});
  const Value sorted = Emit(Op::kTake, {places, order}, TakeAxes{});
  const Value next =
      Concat(std::array{SliceOf(sorted, 0, 1, count - 1), Fill(program, {{1}, i64}, -1)}, 0);
  return Emit(Op::kScatterAssign,
              {Fill(program, {{count}, boolean}, 0), order, Emit(Op::kNotEqual, {sorted, next})});
}

// Only the last value for a place has a derivative.
Value PullScatterAssign(Value y, Value cotangent, int i, double rest) {
  const Value places = y[1];
  if (i == 0) {
    return Emit(Op::kScatterAssign,
                {cotangent, places, Fill(y.program(), {y[2].shape(), cotangent.dtype()}, rest)},
                y.attribute());
  }
  const int axis = y.Attr<Scatter>().axis;
  const Value taken = Emit(Op::kTake, {cotangent, places}, TakeAxes{axis});
  const int64_t count = places.type().size();
  if (count <= 1 || y.Attr<Scatter>().is_distinct) return taken;
  const Shape along = WithSize(ToShape(kernels::Dims(y.shape().rank() - axis, 1)), 0, count);
  return Where(ReshapeTo(IsLastForItsPlace(places, y.shape()[axis]), along), taken,
               cotangent.Constant(rest));
}

Value BatchScatter(const Batch& x) {
  const int axis = x.y.Attr<Scatter>().axis;
  if (!x.Varies(1)) return x.Repeat({x.Spread(0), x[1], x.Spread(2)}, WithNextAxis<Scatter>(x.y));
  const Value places = Staggered(x, x[1], x.y.shape()[axis]);
  const Scatter joint{axis, x.y.Attr<Scatter>().is_distinct, /*is_by_lines=*/true};
  return Unfold(Emit(x.y.op(), {Fold(x.Spread(0), axis), places, Fold(x.Spread(2), axis)}, joint),
                axis, x.count);
}

using Merge = kernels::ScatterKernel::Merge;

template <Merge kMerge>
auto DescribeScatter(Value y, Views x, const View& out) {
  return kernels::ScatterKernel{
      .layout = Around(y.type(), y.Attr<Scatter>().axis),
      .dtype = y.dtype(),
      .merge = kMerge,
      .count = y[1].type().size(),
      .base = x[0]->address,
      .indices = x[1]->address,
      .values = x[2]->address,
      .out = out.address,
      .lines = y.Attr<Scatter>().is_by_lines ? std::max<int64_t>(y[1].shape()[0], 1) : 1};
}

template <Merge kMerge>
constexpr OpRules Scattering(Op op, const char* name) {
  return {.op = op,
          .name = name,
          .kind = OpKind::kKernel,
          .attribute = kAttribute<Scatter>,
          .is_pure = Always,
          .is_batchable = Always,
          .in_place = true,
          .infer = SameType,
          .pullback = kMerge == Merge::kAdd ? PullScatterAdd : nullptr,
          .moves_tags = kMerge == Merge::kAdd,
          .pull_part = kMerge == Merge::kAssign ? PullScatterAssign : nullptr,
          .batch = BatchScatter,
          .kernel = kKernel<DescribeScatter<kMerge>>};
}

constexpr auto kMovementOps = std::to_array<OpRules>({
    {.op = Op::kConcat,
     .name = "concat",
     .kind = OpKind::kKernel,
     .attribute = kAttribute<Axis>,
     .is_pure = Always,
     .is_batchable = Always,
     .infer = InferConcat,
     .pullback = PullConcat,
     .moves_tags = true,
     .batch = BatchAlongAxis<Axis>,
     .kernel = kKernel<DescribeConcat>},
    {.op = Op::kPad,
     .name = "pad",
     .kind = OpKind::kKernel,
     .attribute = kAttribute<Strided>,
     .is_pure = Always,
     .is_batchable = Never,
     .takes_argument = true,
     .fits = FitsPad,
     .pullback = PullPad,
     .moves_tags = true,
     .batch = [](const Batch& x) { return x.Repeat({x[0], x[1]}, WithNextAxis<Strided>(x.y)); },
     .kernel = kKernel<DescribePad>},
    {.op = Op::kAddToSlice,
     .name = "add_to_slice",
     .kind = OpKind::kKernel,
     .attribute = kAttribute<Strided>,
     .is_pure = Always,
     .is_batchable = Never,
     .takes_argument = true,
     .in_place = true,
     .fits = FitsAddToSlice,
     .pullback = PullPad,
     .moves_tags = true,
     .batch = BatchAlongAxis<Strided>,
     .kernel = kKernel<DescribePad>},
    // LayOut turns it into pieces.
    {.op = Op::kRoll,
     .name = "roll",
     .kind = OpKind::kKernel,
     .attribute = kAttribute<Directed>,
     .is_pure = Always,
     .is_batchable = Never,
     .takes_argument = true,
     .infer = SameType,
     .pullback = PullRoll,
     .moves_tags = true,
     .batch = BatchAlongAxis<Directed>},
    {.op = Op::kTake,
     .name = "take",
     .kind = OpKind::kKernel,
     .attribute = kAttribute<TakeAxes>,
     .is_pure = Always,
     .is_batchable = Always,
     .infer = InferTake,
     .pull_part = PullTake,
     .pull_onto = PullTakeOnto,
     .batch = BatchTake,
     .accepts = TakeAccepts,
     .kernel = kKernel<DescribeTake>},
    Scattering<Merge::kAdd>(Op::kScatterAdd, "scatter_add"),
    Scattering<Merge::kAssign>(Op::kScatterAssign, "scatter_assign"),
    Scattering<Merge::kMultiply>(Op::kScatterMultiply, "scatter_multiply"),
    Scattering<Merge::kMax>(Op::kScatterMax, "scatter_max"),
    Scattering<Merge::kMin>(Op::kScatterMin, "scatter_min"),
});

}  // namespace

std::span<const OpRules> MovementOps() { return kMovementOps; }

}  // namespace lull::graph
