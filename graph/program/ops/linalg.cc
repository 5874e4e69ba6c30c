#include "graph/program/ops/linalg.h"

#include <utility>

namespace lull::graph {
namespace {

using kernels::LinalgKernel;

bool HasSolution(Routine routine) {
  return routine >= LinalgKernel::kTriangularSolve && routine <= LinalgKernel::kLuSolve;
}

}  // namespace

Type InferLinalg(Types x, Attribute attribute) {
  const LinalgKernel::Mode mode = attribute.As<LinalgMode>().mode;
  const Shape& a = x[0]->shape;
  const auto with_sides = [&](int64_t rows, int64_t columns) {
    return Type{Joined(Part(a, 0, a.rank() - 2), {rows, columns}), x[0]->dtype};
  };
  const int64_t m = a[-2], n = a[-1];
  switch (mode.routine) {
    case LinalgKernel::kCholesky: return *x[0];
    case LinalgKernel::kLu: return with_sides(n, n + LinalgKernel::kLuRows);
    case LinalgKernel::kQr: return with_sides(n, m + n);
    case LinalgKernel::kEigh: return with_sides(n, mode.has_vectors ? n + 1 : 1);
    case LinalgKernel::kSvd: return with_sides(n, mode.has_vectors ? m + n + 1 : 1);
    case LinalgKernel::kSolve: return with_sides(n + 1, x[1]->shape[-1]);
    default: return HasSolution(mode.routine) ? *x[1] : with_sides(1, 1);
  }
}

LinalgKernel DescribeLinalg(Value y, Views x, const kernels::View& out) {
  const LinalgKernel::Mode mode = y.Attr<LinalgMode>().mode;
  const Shape shape = y.shape(), sides = y[HasSolution(mode.routine) ? 1 : 0].shape();
  LinalgKernel kernel{.mode = mode,
                      .dtype = y.dtype(),
                      .batch = kernels::ToDims(Part(shape, 0, shape.rank() - 2)),
                      .rows = sides[-2],
                      .columns = sides[-1],
                      .out_elements = shape[-2] * shape[-1],
                      .a = AsBlasMatrix(y[0].shape(), *x[0]).value(),
                      .out = out.address};
  if (HasSolution(mode.routine)) kernel.b = AsBlasMatrix(sides, *x[1]).value();
  if (mode.routine >= LinalgKernel::kLuSolve)
    std::swap(kernel.a.strides.end()[-1], kernel.a.strides.end()[-2]);
  return kernel;
}

bool LinalgAccepts(int i, const Shape& shape, const kernels::View& view) {
  if (i == kItsResult) return IsDense(shape, view);
  const std::optional<kernels::View> matrix = AsBlasMatrix(shape, view);
  // LAPACK's strides are 32 bits.
  return matrix && std::in_range<int32_t>(matrix->strides.end()[-1] + matrix->strides.end()[-2]);
}

Value LinalgReaches(Value y, Value flags, int /*i*/) {
  return AnyTo(flags, Joined(Part(y.shape(), 0, y.shape().rank() - 2), {1, 1}));
}

Value Dot(Value a, Value b) { return Emit(Op::kMatmul, {a, b}, Matmul{a.dtype()}); }

Value DiagonalNumbers(Value x) {
  return Iota(x.program(), {x.shape()[-1]}) - Iota(x.program(), {x.shape()[-2], 1});
}

Value IdentityLike(Value x) { return CastTo(DiagonalNumbers(x) == 0, x.dtype()); }

Value LowerOf(Value x, int diagonal) {
  return Where(DiagonalNumbers(x) <= diagonal, x, x.Constant(0));
}

Value UpperOf(Value x, int diagonal) {
  return Where(diagonal <= DiagonalNumbers(x), x, x.Constant(0));
}

Value OverMatrices(Op reduction, Value x) {
  const int rank = x.shape().rank();
  return Emit(reduction, {x}, AxisSet{rank - 2, rank - 1});
}

Value PackedRows(Value packed, int64_t first, int64_t count) {
  return Transposed(SliceOf(packed, packed.shape().rank() - 1, first, count));
}

Value LuOf(Value a) { return Emit(Op::kLu, {Untracked(a)}, LinalgMode{{LinalgKernel::kLu}}); }

Value SvdOf(Value a) {
  return Emit(Op::kSvd, {Untracked(a)},
              LinalgMode{{.routine = LinalgKernel::kSvd, .has_vectors = true}});
}

Value DeterminantSignOf(Value a) {
  return Emit(Op::kDeterminant, {LuOf(a), Untracked(a)},
              LinalgMode{{LinalgKernel::kDeterminantSign}});
}

Value DeterminantOf(Value a, Value lu) {
  return Emit(Op::kDeterminant, {lu, a}, LinalgMode{{LinalgKernel::kDeterminant}});
}

Value InverseOfTranspose(Value a, Value lu) {
  return Emit(Op::kLuSolve, {lu, BroadcastTo(IdentityLike(a), a.shape()), a},
              LinalgMode{{.routine = LinalgKernel::kLuSolve, .transposes = true}});
}

}  // namespace lull::graph
