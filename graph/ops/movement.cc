// Ops that move elements along one axis.
#include <array>

#include "graph/call.h"
#include "graph/ops/tables.h"
#include "graph/shapes.h"
#include "graph/value.h"

namespace lull::graph {
namespace {

using kernels::Address;
using kernels::Kernel;

kernels::AroundAxis Around(const Type& type, int axis) {
  const Shape& shape = type.shape;
  return {kernels::Product(Part(shape, 0, axis)), shape[axis],
          kernels::Product(Part(shape, axis + 1, shape.rank())) * kernels::SizeOf(type.dtype)};
}

int Axis(Value y) { return AxisOf(y.attribute()); }

Type InferConcat(Types parts, int64_t attribute) {
  const int axis = AxisOf(attribute);
  const Shape& first = parts[0]->shape;
  Type type{WithSize(first, axis, 0), parts[0]->dtype};
  for (const Type* part : parts) {
    const Shape& shape = part->shape;
    if (shape.rank() != first.rank() || WithSize(shape, axis, first[axis]) != first) {
      Fail<ShapeError>("shapes ", first, " and ", shape, " may differ only along axis ", axis);
    }
    type.shape = WithSize(first, axis, type.shape[axis] + shape[axis]);
    CheckShape(type.shape);
  }
  return type;
}

Value PullConcat(Value y, Value cotangent, int i) {
  const Program& program = y.program();
  const int axis = Axis(y);
  int64_t start = 0;
  for (const Id part : program.OperandsOf(y.id()).first(i)) start += program.TypeOf(part).shape[axis];
  return Emit(Op::kSlice, y[i].type(), {cotangent}, PackStep(axis, 1),
              ConstantArgument(y.program(), start));
}

Kernel DescribeConcat(Value y, Views x, const Address& out) {
  kernels::ConcatKernel kernel{.layout = Around(y.type(), Axis(y)), .out = out};
  for (int i = 0; i < std::ssize(x); ++i) {
    kernel.parts.push_back({x[i]->address, y[i].shape()[Axis(y)]});
  }
  return kernel;
}

// The fill is a host number, so only the values have a derivative.
Value PullEmbed(Value y, Value cotangent, int /*i*/) {
  return Emit(Op::kSlice, y[0].type(), {cotangent}, y.attribute(), y.instruction().argument);
}

Kernel DescribeEmbed(Value y, Views x, const Address& out) {
  return kernels::EmbedKernel{.layout = Around(y.type(), Axis(y)),
                              .dtype = y.dtype(),
                              .count = y[0].shape()[Axis(y)],
                              .step = StepOf(y.attribute()),
                              .start_argument = y.instruction().argument,
                              .values = x[0]->address,
                              .fill = x[1]->address,
                              .out = out};
}

Type InferTake(Types x, int64_t attribute) {
  Type type{WithSize(x[0]->shape, AxisOf(attribute), x[1]->size()), x[0]->dtype};
  CheckShape(type.shape);
  return type;
}

Value PullTake(Value y, Value cotangent, int /*i*/) {
  const DType lane = kernels::LaneOf(y.dtype());
  const Value zeros = Fill(y.program(), {y[0].shape(), lane}, 0);
  return Emit(Op::kScatterAdd, {zeros, y[1], CastTo(cotangent, lane)}, y.attribute());
}

Kernel DescribeTake(Value y, Views x, const Address& out) {
  return kernels::TakeKernel{Around(y[0].type(), Axis(y)), y[1].type().size(), x[0]->address,
                             x[1]->address, out};
}

Type InferScatter(Types x, int64_t /*attribute*/) { return *x[0]; }

Value PullScatterAdd(Value y, Value cotangent, int i) {
  return i == 0 ? cotangent : Emit(Op::kTake, {cotangent, y[1]}, y.attribute());
}

Kernel DescribeScatter(Value y, Views x, const Address& out) {
  return kernels::ScatterKernel{.layout = Around(y.type(), Axis(y)),
                                .dtype = y.dtype(),
                                .add = y.instruction().op == Op::kScatterAdd,
                                .count = y[1].type().size(),
                                .base = x[0]->address,
                                .indices = x[1]->address,
                                .values = x[2]->address,
                                .out = out};
}

constexpr OpRules Movement(Op op, const char* name, decltype(OpRules::infer) infer,
                           decltype(OpRules::pullback) pullback, decltype(OpRules::kernel) kernel) {
  return {.op = op,
          .name = name,
          .kind = OpKind::kKernel,
          .infer = infer,
          .pullback = pullback,
          .kernel = kernel};
}

constexpr std::array kOps = {
    Movement(Op::kConcat, "concat", InferConcat, PullConcat, DescribeConcat),
    Movement(Op::kEmbed, "embed", nullptr, PullEmbed, DescribeEmbed),
    Movement(Op::kTake, "take", InferTake, PullTake, DescribeTake),
    Movement(Op::kScatterAdd, "scatter_add", InferScatter, PullScatterAdd, DescribeScatter),
    // Only a variable's write records this, and a write is not differentiated.
    Movement(Op::kScatterAssign, "scatter_assign", InferScatter, nullptr, DescribeScatter),
};

}  // namespace

std::span<const OpRules> MovementOps() { return kOps; }

}  // namespace lull::graph
