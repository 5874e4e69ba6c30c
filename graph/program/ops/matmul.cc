#include <algorithm>
#include <array>
#include <utility>

#include "graph/base/call.h"
#include "graph/base/shapes.h"
#include "graph/program/ops/batch.h"
#include "graph/program/ops/matrices.h"
#include "graph/program/ops/tables.h"
#include "graph/program/value.h"

namespace lull::graph {
namespace {

using kernels::Dims;
using kernels::View;

Shape BatchOf(const Shape& shape) { return Part(shape, 0, shape.rank() - 2); }

Type InferMatmul(Types x, Attribute attribute) {
  const auto [dtype, swapped, tf32] = attribute.As<Matmul>();
  const Shape& a = x[0]->shape;
  const Shape& b = x[1]->shape;
  if (!RequireEqual(a[-1], b[swapped ? -1 : -2])) {
    Fail<ShapeError>("the inner sizes must match, but the shapes are ", a, " and ", b);
  }
  if (a.rank() == 2 && b.rank() == 2) {
    Type type{{a[0], b[swapped ? 0 : 1]}, dtype};
    CheckShape(type.shape);
    return type;
  }
  const std::optional<Shape> batch = Broadcast(BatchOf(a), BatchOf(b));
  if (!batch) Fail<ShapeError>("the leading axes of ", a, " and ", b, " do not broadcast");
  Dims dims = kernels::ToDims(*batch);
  dims.insert(dims.end(), {a[-2], b[swapped ? -2 : -1]});
  Type type{ToShape(dims), dtype};
  CheckShape(type.shape);
  return type;
}

// The order that swaps the last two axes.
Order ColumnMajor(const Shape& shape) {
  Dims order = kRowMajor.Axes(shape.rank());
  std::swap(order.end()[-1], order.end()[-2]);
  return Order(order);
}

// With those batch axes merged into the one that a product sums over, which is -1 or -2. They are
// left with size 1.
Value MergedInto(Value x, int rank, std::span<const int64_t> axes, int summed) {
  const Shape shape = Joined(ToShape(Dims(rank - x.shape().rank(), 1)), x.shape());
  Dims order = kRowMajor.Axes(rank);
  Dims merged = kernels::ToDims(shape);
  for (const int64_t axis : axes) {
    order.erase(std::ranges::find(order, axis));
    order.insert(order.end() + summed, axis);
    merged.end()[summed] *= std::exchange(merged[axis], 1);
  }
  return ReshapeTo(Emit(Op::kTranspose, {ReshapeTo(x, shape)}, Order(order)), ToShape(merged));
}

// An operand that a batch shares gets one product over the whole batch, rather than a gradient for
// each element and their sum, unless the copies for that would be larger.
Value PullMatmul(Value y, Value cotangent, int i) {
  const Shape shape = y.shape();
  const Shape own = y[i].shape();
  const Value other = y[1 - i];
  Dims shared;
  for (int axis = -shape.rank(); axis < -2; ++axis) {
    if (shape[axis] > 1 && (-axis > own.rank() || own[axis] == 1))
      shared.push_back(shape.rank() + axis);
  }
  const double each = static_cast<double>(kernels::Product(BatchOf(shape))) *
                      static_cast<double>(own[-2] * own[-1]);
  if (shared.empty() || each <= static_cast<double>(y.type().size() + other.type().size()))
    return PullMatmul(other, cotangent, i, y.Attr<Matmul>());
  const int other_axis = i == 1 || y.Attr<Matmul>().transposes_b ? -2 : -1;
  return PullMatmul(MergedInto(other, shape.rank(), shared, other_axis),
                    MergedInto(cotangent, shape.rank(), shared, i == 1 ? -2 : -1), i,
                    y.Attr<Matmul>());
}

// A row of a reaches only that row of the product, and a column of b only that column.
Value MatmulReaches(Value y, Value flags, int i) {
  const bool by_rows = i == 0 || y.Attr<Matmul>().transposes_b;
  const Shape own = y[i].shape();
  return AnyTo(i == 1 && by_rows ? Transposed(flags) : flags,
               WithSize(own, own.rank() - (by_rows ? 1 : 2), 1));
}

// One product, with all of a stack's rows.
Value TimesMatrix(Value stack, Value matrix, Matmul matmul) {
  const Shape shape = stack.shape();
  const int last = shape.rank() - 1;
  const Value rows = ReshapeTo(stack, {kernels::Product(Part(shape, 0, last)), shape[last]});
  const Value product = Emit(Op::kMatmul, {rows, matrix}, matmul);
  return ReshapeTo(product, WithSize(shape, last, product.shape()[1]));
}

Value BatchMatmul(const Batch& x) {
  const auto [dtype, swapped, tf32] = x.y.Attr<Matmul>();
  const auto is_shared = [&](int i) { return !x.Varies(i) && x[i].shape().rank() == 2; };
  if (is_shared(1)) return TimesMatrix(x[0], x[1], {dtype, swapped, tf32});
  if (is_shared(0)) {
    return Transposed(
        TimesMatrix(swapped ? x[1] : Transposed(x[1]), x[0], {dtype, /*transposes_b=*/true, tf32}));
  }
  // An outer product, such as one example's gradient for a weight, can then fuse with its users.
  if (x[0].shape()[-1] == 1) {
    const DType lane = kernels::LaneOf(dtype);
    const Value b = swapped ? Transposed(x.Aligned(1)) : x.Aligned(1);
    return CastTo(CastTo(x.Aligned(0), lane) * CastTo(b, lane), dtype);
  }
  return BatchBroadcasting(x);
}

View MatrixOperand(const Shape& shape, const View& view, const Shape& batch) {
  View matrix = AsBlasMatrix(shape, view).value();
  const Dims own = matrix.strides;
  matrix.strides = BroadcastStrides({own.begin(), own.end() - 2}, BatchOf(shape), batch);
  matrix.strides.insert(matrix.strides.end(), own.end() - 2, own.end());
  return matrix;
}

bool MatmulAccepts(int i, const Shape& shape, const View& view) {
  if (i != kItsResult) return AsBlasMatrix(shape, view).has_value();
  return view.strides == StridesIn(shape, ColumnMajor(shape));
}

void Transpose(View& matrix) { std::swap(matrix.strides.end()[-1], matrix.strides.end()[-2]); }

auto DescribeMatmul(Value y, Views x, const View& out) {
  const Shape shape = y.shape();
  const Shape batch = BatchOf(shape);
  kernels::MatmulKernel kernel{.batch = kernels::ToDims(batch),
                               .m = shape[-2],
                               .n = shape[-1],
                               .k = y[0].shape()[-1],
                               .a = MatrixOperand(y[0].shape(), *x[0], batch),
                               .b = MatrixOperand(y[1].shape(), *x[1], batch),
                               .out = out.address,
                               .dtype = y.dtype(),
                               .tf32 = y.Attr<Matmul>().tf32};
  if (y.Attr<Matmul>().transposes_b) Transpose(kernel.b);
  if (!IsDense(shape, out)) {
    // The transpose of a product is the product of the transposes, the other way round.
    std::swap(kernel.m, kernel.n);
    std::swap(kernel.a, kernel.b);
    Transpose(kernel.a);
    Transpose(kernel.b);
  }
  return kernel;
}

constexpr auto kMatmulOps = std::to_array<OpRules>({
    {.op = Op::kMatmul,
     .name = "matmul",
     .kind = OpKind::kKernel,
     .attribute = kAttribute<Matmul>,
     .is_pure = Always,
     .is_batchable = Always,
     .worth_keeping = true,
     .zero_without_terms = true,
     .infer = InferMatmul,
     .pullback = PullMatmul,
     .reaches = MatmulReaches,
     .batch = BatchMatmul,
     .accepts = MatmulAccepts,
     .kernel = kKernel<DescribeMatmul>},
});

}  // namespace

// Each product is arranged to come out dense in its operand's own layout.
Value PullMatmul(Value other, Value cotangent, int i, Matmul matmul) {
  const auto [dtype, swapped, tf32] = matmul;
  const Matmul own{kernels::LaneOf(dtype), i == 0 && !swapped, tf32};
  if (i == 0) return Emit(Op::kMatmul, {cotangent, other}, own);
  return swapped ? Emit(Op::kMatmul, {Transposed(cotangent), other}, own)
                 : Emit(Op::kMatmul, {Transposed(other), cotangent}, own);
}

Value Transposed(Value x) { return Emit(Op::kTranspose, {x}, ColumnMajor(x.shape())); }

std::optional<View> AsBlasMatrix(const Shape& shape, View view) {
  for (const auto [along, across] : {std::pair(-1, -2), std::pair(-2, -1)}) {
    const int64_t step = shape[along] == 1 ? 1 : view.strides.end()[along];
    const int64_t leap = shape[across] == 1 ? shape[along] : view.strides.end()[across];
    if (step == 1 && leap >= shape[along]) {
      view.strides.end()[along] = step;
      view.strides.end()[across] = leap;
      return view;
    }
  }
  return std::nullopt;
}

std::span<const OpRules> MatmulOps() { return kMatmulOps; }

}  // namespace lull::graph
