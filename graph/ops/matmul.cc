#include <array>
#include <numeric>
#include <utility>

#include "graph/call.h"
#include "graph/ops/tables.h"
#include "graph/shapes.h"
#include "graph/value.h"

namespace lull::graph {
namespace {

using kernels::Dims;
using kernels::View;

Shape BatchOf(const Shape& shape) { return Part(shape, 0, shape.rank() - 2); }

Type Infer(Types x, int64_t swapped) {
  const Shape& a = x[0]->shape;
  const Shape& b = x[1]->shape;
  if (a[-1] != b[swapped != 0 ? -1 : -2]) {
    Fail<ShapeError>("the inner sizes must match, but the shapes are ", a, " and ", b);
  }
  const std::optional<Shape> batch = Broadcast(BatchOf(a), BatchOf(b));
  if (!batch) Fail<ShapeError>("the leading axes of ", a, " and ", b, " do not broadcast");
  Dims dims = kernels::ToDims(*batch);
  dims.insert(dims.end(), {a[-2], b[swapped != 0 ? -2 : -1]});
  Type type{ToShape(dims), x[0]->dtype};
  CheckShape(type.shape);
  return type;
}

Value Transposed(Value x) {
  Dims order(x.shape().rank());
  std::iota(order.begin(), order.end(), 0);
  std::swap(order.end()[-1], order.end()[-2]);
  return Emit(Op::kTranspose, {x}, PackOrder(order));
}

// Each product is arranged to come out dense in its operand's own layout.
Value Pull(Value y, Value cotangent, int i) {
  const bool swapped = y.attribute() != 0;
  if (i == 0) return Emit(Op::kMatmul, {cotangent, y[1]}, swapped ? 0 : 1);
  return swapped ? Emit(Op::kMatmul, {Transposed(cotangent), y[0]})
                 : Emit(Op::kMatmul, {Transposed(y[0]), cotangent});
}

// The view with a matrix's strides as BLAS wants them, if they can be. An axis of size 1 may have
// any stride.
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

View MatrixOperand(const Shape& shape, const View& view, const Shape& batch) {
  View matrix = AsBlasMatrix(shape, view).value();
  const Dims own = matrix.strides;
  matrix.strides = BroadcastStrides({own.begin(), own.end() - 2}, BatchOf(shape), batch);
  matrix.strides.insert(matrix.strides.end(), own.end() - 2, own.end());
  return matrix;
}

kernels::Kernel Describe(Value y, Views x, const kernels::Address& out) {
  const Shape shape = y.shape();
  const Shape batch = BatchOf(shape);
  View b = MatrixOperand(y[1].shape(), *x[1], batch);
  if (y.attribute() != 0) std::swap(b.strides.end()[-1], b.strides.end()[-2]);
  return kernels::MatmulKernel{.batch = kernels::ToDims(batch),
                               .m = shape[-2],
                               .n = shape[-1],
                               .k = y[0].shape()[-1],
                               .a = MatrixOperand(y[0].shape(), *x[0], batch),
                               .b = b,
                               .out = out};
}

constexpr auto kOps = std::to_array<OpRules>({
    {.op = Op::kMatmul,
     .name = "matmul",
     .kind = OpKind::kKernel,
     .worth_keeping = true,
     .infer = Infer,
     .pullback = Pull,
     .accepts = [](int, const Shape& shape,
                   const View& view) { return AsBlasMatrix(shape, view).has_value(); },
     .kernel = Describe},
});

}  // namespace

std::span<const OpRules> MatmulOps() { return kOps; }

}  // namespace lull::graph
