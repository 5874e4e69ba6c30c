// Ops that change strides and run no kernel.
#include <array>

#include "graph/base/shapes.h"
#include "graph/program/ops/batch.h"
#include "graph/program/ops/tables.h"
#include "graph/program/value.h"

namespace lull::graph {
namespace {

using kernels::Dims;
using kernels::View;

// Works wherever each new axis lies within a run of old axes that are evenly spaced.
bool ViewReshape(Value y, View& view) {
  const Shape from = y[0].shape();
  const Shape to = y.shape();
  Dims strides(to.rank());
  int old_axis = from.rank();
  int64_t left = 1;  // Elements of the current run that no new axis has taken.
  int64_t stride = 1;
  for (int axis = to.rank() - 1; axis >= 0; --axis) {
    while (left % to[axis] != 0) {
      if (from[--old_axis] == 1) continue;
      if (left == 1) stride = view.strides[old_axis];
      if (view.strides[old_axis] != stride * left) return false;
      left *= from[old_axis];
    }
    strides[axis] = stride;
    stride *= to[axis];
    left /= to[axis];
  }
  view.strides = strides;
  return true;
}

bool ViewBroadcast(Value y, View& view) {
  view.strides = BroadcastStrides(view.strides, y[0].shape(), y.shape());
  return true;
}

Value PullTranspose(Value y, Value cotangent, int /*i*/) {
  return Emit(Op::kTranspose, {cotangent}, y.Attr<Order>().Inverse());
}

Value BatchTranspose(const Batch& x) {
  Dims order = {0};
  for (const int64_t axis : x.y.Attr<Order>().Axes(x.y.shape().rank())) order.push_back(axis + 1);
  return x.Repeat({x[0]}, Order(order));
}

bool ViewSlice(Value y, View& view) {
  const auto slice = y.Attr<Strided>();
  int64_t& stride = view.strides[slice.axis];
  const int64_t bytes = stride * kernels::SizeOf(view.dtype);
  if (const auto start = y.program().ConstantOf(y.id())) {
    view.address.offset += static_cast<int64_t>(*start) * bytes;
  } else if (stride != 0) {
    // Each start is a term of its own, so a very long chain of slices is cut by a copy.
    if (view.address.terms.size() >= Shape::max_rank) return false;
    view.address.terms.push_back({y.instruction().argument, bytes});
  }
  // A step that is never taken could overflow.
  if (y.shape()[slice.axis] > 1) stride *= slice.step;
  return true;
}

Value PullSlice(Value y, Value cotangent, int /*i*/, double rest) {
  return Emit(Op::kPad, y[0].type(), {cotangent, cotangent.Constant(rest)}, y.attribute(),
              y.instruction().argument);
}

Type InferPart(Types x, Attribute attribute) {
  const auto part = attribute.As<EqualPart>();
  const Shape& shape = x[0]->shape;
  return {WithSize(shape, part.axis, Size(shape[part.axis]) / part.count), x[0]->dtype};
}

Value ExpandPart(Value x, Attribute attribute) {
  const auto part = attribute.As<EqualPart>();
  const int64_t length = x.shape()[part.axis] / part.count;
  return SliceOf(x, part.axis, part.index * length, length);
}

bool FitsReshape(Value y) {
  return y.dtype() == y[0].dtype() && y.type().size() == y[0].type().size();
}

bool FitsBroadcast(Value y) {
  return y.dtype() == y[0].dtype() && Broadcast(y[0].shape(), y.shape()) == y.shape();
}

bool FitsSlice(Value y) { return IsSliceOf(y.type(), y[0].type(), y.Attr<Strided>()); }

constexpr auto kViewOps = std::to_array<OpRules>({
    {.op = Op::kBarrier,
     .name = "barrier",
     .kind = OpKind::kView,
     .attribute = kAttribute<Number>,
     .is_pure = Always,
     .is_batchable = Always,
     .infer = SameType,
     .pullback = [](Value, Value cotangent, int) { return cotangent; },
     .batch = BatchAlike,
     .view = [](Value, View&) { return true; }},
    {.op = Op::kReshape,
     .name = "reshape",
     .kind = OpKind::kView,
     .is_pure = Always,
     .is_batchable = Always,
     .fits = FitsReshape,
     .pullback = [](Value y, Value cotangent, int) { return ReshapeTo(cotangent, y[0].shape()); },
     .batch = BatchAlike,
     .view = ViewReshape},
    {.op = Op::kBroadcast,
     .name = "broadcast",
     .kind = OpKind::kView,
     .is_pure = Always,
     .is_batchable = Always,
     .fits = FitsBroadcast,
     .pullback = [](Value, Value cotangent, int) { return cotangent; },
     .batch = BatchBroadcasting,
     .view = ViewBroadcast},
    {.op = Op::kTranspose,
     .name = "transpose",
     .kind = OpKind::kView,
     .attribute = kAttribute<Order>,
     .is_pure = Always,
     .is_batchable = Always,
     .infer = [](Types x, Attribute order) -> Type {
       return {ToShape(Permute(kernels::ToDims(x[0]->shape), order.As<Order>())), x[0]->dtype};
     },
     .pullback = PullTranspose,
     .batch = BatchTranspose,
     .view =
         [](Value y, View& view) {
           view.strides = Permute(view.strides, y.Attr<Order>());
           return true;
         }},
    {.op = Op::kSlice,
     .name = "slice",
     .kind = OpKind::kView,
     .attribute = kAttribute<Strided>,
     .is_pure = Always,
     .is_batchable = Always,
     .takes_argument = true,
     .fits = FitsSlice,
     .pull_part = PullSlice,
     .pull_onto =
         [](Value y, Value cotangent, Value sum) {
           return Emit(Op::kAddToSlice, sum.type(), {sum, CastTo(cotangent, sum.dtype())},
                       y.attribute(), y.instruction().argument);
         },
     .batch = BatchAlongAxis<Strided>,
     .view = ViewSlice},
    {.op = Op::kWindow,
     .name = "window",
     .kind = OpKind::kView,
     .is_pure = Always,
     .is_batchable = Never,
     .fits = [](Value y) { return y.dtype() == y[0].dtype(); }},
    {.op = Op::kPart,
     .name = "part",
     .kind = OpKind::kView,
     .attribute = kAttribute<EqualPart>,
     .is_pure = Always,
     .is_batchable = Always,
     .infer = InferPart,
     .expand = ExpandPart,
     .batch = BatchAlongAxis<EqualPart>},
});

}  // namespace

std::span<const OpRules> ViewOps() { return kViewOps; }

}  // namespace lull::graph
