#include <array>

#include "graph/ops/batch.h"
#include "graph/ops/tables.h"
#include "graph/shapes.h"
#include "graph/value.h"

namespace lull::graph {
namespace {

Type Infer(Types x, int64_t axes) {
  kernels::Dims dims = kernels::ToDims(x[0]->shape);
  for (size_t axis = 0; axis < dims.size(); ++axis) {
    if ((axes >> axis & 1) != 0) dims[axis] = 1;
  }
  return {ToShape(dims), x[0]->dtype};
}

// Multiplies one half by the other until one element is left. Nothing is divided, so derivatives
// of every order are right where there are zeros.
Value ProductAlong(Value x, int axis) {
  if (x.shape()[axis] == 0) return Emit(Op::kSum, {x}, int64_t{1} << axis) + 1;
  Value odd_ones;
  for (int64_t size = x.shape()[axis]; size > 1; size /= 2) {
    if (size % 2 == 1) {
      const Value last = SliceOf(x, axis, size - 1, 1);
      odd_ones = odd_ones ? odd_ones * last : last;
    }
    const Value first_half = SliceOf(x, axis, 0, size / 2);
    x = first_half * SliceOf(x, axis, size / 2, size / 2);
  }
  return odd_ones ? x * odd_ones : x;
}

Value ExpandProduct(Value x, int64_t axes) {
  for (int axis = 0; axis < x.shape().rank(); ++axis) {
    if ((axes >> axis & 1) != 0) x = ProductAlong(x, axis);
  }
  return x;
}

// The elements that reach the extreme share its cotangent.
Value PullExtreme(Value y, Value cotangent, int /*i*/) {
  const Value x = y[0];
  const Value wins = Emit(Op::kOr, {x == y, Emit(Op::kNotEqual, {x, x})});
  const Value winners = Emit(Op::kSum, {CastTo(wins, y.dtype())}, y.attribute());
  return Where(wins, cotangent / winners, y.Constant(0));
}

Value BatchReduction(const Batch& x) { return x.Repeat({x[0]}, x.y.attribute() << 1); }

constexpr OpRules Extreme(Op op, const char* name, kernels::Opcode fold) {
  return {.op = op,
          .name = name,
          .kind = OpKind::kReduction,
          .worth_keeping = true,
          .zero_without_terms = true,
          .infer = Infer,
          .pullback = PullExtreme,
          .batch = BatchReduction,
          .fold = fold};
}

constexpr auto kOps = std::to_array<OpRules>({
    {.op = Op::kSum,
     .name = "sum",
     .kind = OpKind::kReduction,
     .worth_keeping = true,
     .zero_without_terms = true,
     .infer = Infer,
     .pullback = [](Value y, Value cotangent, int) { return BroadcastTo(cotangent, y[0].shape()); },
     .batch = BatchReduction,
     .fold = kernels::Opcode::kReduceSum},
    Extreme(Op::kMax, "max", kernels::Opcode::kReduceMax),
    Extreme(Op::kMin, "min", kernels::Opcode::kReduceMin),
    {.op = Op::kProduct,
     .name = "product",
     .kind = OpKind::kReduction,
     .worth_keeping = true,
     .infer = Infer,
     .expand = ExpandProduct,
     .batch = BatchReduction},
});

}  // namespace

std::span<const OpRules> ReductionOps() { return kOps; }

}  // namespace lull::graph
