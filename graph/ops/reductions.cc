#include <array>

#include "graph/call.h"
#include "graph/ops/tables.h"
#include "graph/shapes.h"
#include "graph/value.h"

namespace lull::graph {
namespace {

Type InferSum(Types x, int64_t axes) {
  kernels::Dims dims = kernels::ToDims(x[0]->shape);
  for (size_t axis = 0; axis < dims.size(); ++axis) {
    if ((axes >> axis & 1) != 0) dims[axis] = 1;
  }
  return {ToShape(dims), x[0]->dtype};
}

Type InferExtreme(Types x, int64_t axes) {
  const Shape& shape = x[0]->shape;
  for (int axis = 0; axis < shape.rank(); ++axis) {
    if ((axes >> axis & 1) != 0 && shape[axis] == 0) {
      Fail<ShapeError>("axis ", axis, " of shape ", shape, " is empty, so it has no extreme");
    }
  }
  return InferSum(x, axes);
}

// The elements that reach the extreme share its cotangent.
Value PullExtreme(Value y, Value cotangent, int /*i*/) {
  const Value x = y[0];
  const Value wins = Emit(Op::kOr, {x == y, Emit(Op::kNotEqual, {x, x})});
  const Value winners = Emit(Op::kSum, {CastTo(wins, y.dtype())}, y.attribute());
  return Where(wins, cotangent / winners, y.Constant(0));
}

constexpr auto kOps = std::to_array<OpRules>({
    {.op = Op::kSum,
     .name = "sum",
     .kind = OpKind::kReduction,
     .worth_keeping = true,
     .infer = InferSum,
     .pullback = [](Value y, Value cotangent, int) { return BroadcastTo(cotangent, y[0].shape()); },
     .fold = kernels::Opcode::kReduceSum},
    {.op = Op::kMax,
     .name = "max",
     .kind = OpKind::kReduction,
     .worth_keeping = true,
     .infer = InferExtreme,
     .pullback = PullExtreme,
     .fold = kernels::Opcode::kReduceMax},
    {.op = Op::kMin,
     .name = "min",
     .kind = OpKind::kReduction,
     .worth_keeping = true,
     .infer = InferExtreme,
     .pullback = PullExtreme,
     .fold = kernels::Opcode::kReduceMin},
});

}  // namespace

std::span<const OpRules> ReductionOps() { return kOps; }

}  // namespace lull::graph
