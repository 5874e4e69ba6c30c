#include <array>

#include "absl/functional/function_ref.h"
#include "graph/base/shapes.h"
#include "graph/program/ops/batch.h"
#include "graph/program/ops/tables.h"
#include "graph/program/value.h"

namespace lull::graph {
namespace {

Type InferReduction(Types x, Attribute axes) {
  kernels::Dims dims = kernels::ToDims(x[0]->shape);
  for (int axis = 0; axis < std::ssize(dims); ++axis) {
    if (axes.As<AxisSet>().contains(axis)) dims[axis] = 1;
  }
  return {ToShape(dims), x[0]->dtype};
}

// Multiplies in f64, and sets powers of two aside before a partial product could leave its range.
class ScaledProduct {
 public:
  ScaledProduct(Value x, AxisSet axes)
      : axes_(axes), dtype_(x.dtype()), steps_(Fill(x.program(), {{}, f64}, 0)) {}

  // `count` is the number of the input's elements in each of x's.
  Value InRange(Value x, int64_t count) {
    if (dtype_ == f32 && count <= kFactorsInRange) return x;
    const Value size = Emit(Op::kAbs, {x});
    const Value large = kLimit < size;
    const Value small = Emit(Op::kAnd, {size < 1 / kLimit, 0 < size});
    steps_ = steps_ + Emit(Op::kSum, {CastTo(large, f64) - CastTo(small, f64)}, axes_);
    return x * Factor(small, large);
  }

  // Whatever three steps leave is out of range in any case.
  Value Restored(Value x) const {
    for (const double taken : {0, 1, 2}) x = x * Factor(taken < steps_, steps_ < -taken);
    return x;
  }

 private:
  static constexpr double kLimit = 0x1p500, kStep = 0x1p600;
  static constexpr int64_t kFactorsInRange = 3;

  Value Factor(Value up, Value down) const {
    return Where(up, steps_.Constant(kStep),
                 Where(down, steps_.Constant(1 / kStep), steps_.Constant(1)));
  }

  const AxisSet axes_;
  const DType dtype_;
  Value steps_;  // How many times kStep the true product is.
};

constexpr int64_t kShortRow = 8;

// Multiplies one half by the other until one element is left. Nothing is divided, so derivatives
// of every order are right where there are zeros. Each partial product passes through `in_range`.
Value ProductByHalves(Value x, AxisSet axes, absl::FunctionRef<Value(Value, int64_t)> in_range) {
  int64_t count = 1;
  x = in_range(x, count);
  for (int axis = 0; axis < x.shape().rank(); ++axis) {
    if (!axes.contains(axis)) continue;
    if (x.shape()[axis] == 0) x = Emit(Op::kSum, {x}, AxisSet{axis}) + 1;
    const int64_t all = count * x.shape()[axis];
    if (axis == x.shape().rank() - 1 && x.shape()[axis] <= kShortRow) {
      // The halves of a short row would fill no vector. Its columns do, and make one loop.
      Value product = SliceOf(x, axis, 0, 1);
      for (int64_t i = 1; i < x.shape()[axis]; ++i)
        product = in_range(product * SliceOf(x, axis, i, 1), count * (i + 1));
      return product;
    }
    Value odd_ones;
    for (int64_t size = x.shape()[axis]; size > 1; size /= 2) {
      if (size % 2 == 1) {
        const Value last = SliceOf(x, axis, size - 1, 1);
        odd_ones = odd_ones ? in_range(odd_ones * last, all) : last;
      }
      const Value first_half = SliceOf(x, axis, 0, size / 2);
      x = in_range(first_half * SliceOf(x, axis, size / 2, size / 2), count *= 2);
    }
    if (odd_ones) x = in_range(x * odd_ones, count = all);
  }
  return x;
}

Value ExpandProduct(Value x, Attribute attribute) {
  const auto axes = attribute.As<AxisSet>();
  const auto plainly = [&] { return ProductByHalves(x, axes, [](Value y, int64_t) { return y; }); };
  if (!kernels::IsFloat(x.dtype())) return plainly();
  ScaledProduct scaled(x, axes);
  const Value mantissa = ProductByHalves(
      CastTo(x, f64), axes, [&](Value y, int64_t count) { return scaled.InRange(y, count); });
  const Value product = scaled.Restored(mantissa);
  if (x.dtype() != f64) return CastTo(product, x.dtype());
  // If the product vanishes, so would a cotangent on its way back through the same steps.
  const Value vanishes = Emit(Op::kAnd, {Emit(Op::kAbs, {product}) < 0x1p-500, ~(mantissa == 0)});
  return Emit(Op::kStored, {Untracked(product), Where(vanishes, plainly(), product)});
}

// The elements that reach the extreme share its cotangent.
Value PullExtreme(Value y, Value cotangent, int /*i*/, double rest) {
  const Value x = y[0];
  const Value wins = Emit(Op::kOr, {x == y, Emit(Op::kNotEqual, {x, x})});
  const Value winners = Emit(Op::kSum, {CastTo(wins, y.dtype())}, y.attribute());
  return Where(wins, cotangent / winners, y.Constant(rest));
}

Value BatchReduction(const Batch& x) { return x.Repeat({x[0]}, x.y.Attr<AxisSet>().Shifted()); }

constexpr OpRules Extreme(Op op, const char* name, kernels::Opcode fold) {
  return {.op = op,
          .name = name,
          .kind = OpKind::kReduction,
          .attribute = kAttribute<AxisSet>,
          .is_pure = Always,
          .is_batchable = Always,
          .worth_keeping = true,
          .zero_without_terms = true,
          .infer = InferReduction,
          .pull_part = PullExtreme,
          .batch = BatchReduction,
          .fold = fold};
}

constexpr auto kReductionOps = std::to_array<OpRules>({
    {.op = Op::kSum,
     .name = "sum",
     .kind = OpKind::kReduction,
     .attribute = kAttribute<AxisSet>,
     .is_pure = Always,
     .is_batchable = Always,
     .worth_keeping = true,
     .zero_without_terms = true,
     .infer = InferReduction,
     .pullback = [](Value y, Value cotangent, int) { return BroadcastTo(cotangent, y[0].shape()); },
     .moves_tags = true,
     .batch = BatchReduction,
     .fold = kernels::Opcode::kReduceSum},
    Extreme(Op::kMax, "max", kernels::Opcode::kReduceMax),
    Extreme(Op::kMin, "min", kernels::Opcode::kReduceMin),
    {.op = Op::kProduct,
     .name = "product",
     .kind = OpKind::kReduction,
     .attribute = kAttribute<AxisSet>,
     .is_pure = Always,
     .is_batchable = Always,
     .worth_keeping = true,
     .infer = InferReduction,
     .expand = ExpandProduct,
     .batch = BatchReduction},
});

}  // namespace

std::span<const OpRules> ReductionOps() { return kReductionOps; }

}  // namespace lull::graph
