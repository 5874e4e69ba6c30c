// Cholesky, LU and QR, and the solutions and determinants that come from them.
#include "imperative/core/promotion.h"
#include "imperative/science/matrices.h"

namespace lull::linalg {

using namespace internal;

namespace {

using kernels::LinalgKernel;

// The factors, with no derivative: the ops that use them have their own, for the matrix.
Tensor FactorsOf(const Tensor& a) {
  return ApplyLinalg(Op::kLu, {NodeOf(Detach(a))}, {LinalgKernel::kLu});
}

Tensor SpreadLike(const Tensor& a, const Tensor& b) {
  return broadcast_to(a, graph::Joined(BatchOf(b), {ShapeOf(a)[-2], ShapeOf(a)[-1]}));
}

bool IsSmallAndUnshared(const Tensor& a, const Tensor& b) {
  const int64_t n = ShapeOf(a)[-1], columns = ShapeOf(b)[-1];
  return std::min(n, columns) > 0 && n <= LinalgKernel::kMaxSmallSide &&
         columns <= LinalgKernel::kMaxSmallColumns && BatchOf(a) == BatchOf(b);
}

Tensor Determinant(const Tensor& a, const Tensor& factors, Routine routine) {
  if (ShapeOf(a)[-1] == 0)
    return full(BatchOf(a), routine == LinalgKernel::kLogDeterminant ? 0 : 1, DTypeOf(a));
  return Reshape(ApplyLinalg(Op::kDeterminant, {NodeOf(factors), NodeOf(a)}, {routine}),
                 BatchOf(a));
}

}  // namespace

Tensor cholesky(Input a, FailureOptions options) {
  const Call call("linalg::cholesky", a);
  const int64_t n = SideOfSquare(a.tensor());
  const DType dtype = LinalgType(DTypeOf(a));
  Tensor factor = ApplyLinalg(Op::kCholesky, {NodeOf(InLinalgLanes(a.tensor(), dtype))},
                              {LinalgKernel::kCholesky});
  if (!options.nan_on_failure && n > 0) {
    const Tensor corner = SliceAxis(flatten(Detach(factor), -2), ShapeOf(a).rank() - 2, 0, 1);
    factor = UnlessFailed(factor, isnan(squeeze(corner, -1)), "is not positive definite");
  }
  return Cast(factor, dtype);
}

Tensor solve(Input a, Input b, FailureOptions options) {
  const Call call("linalg::solve", a);
  const int64_t n = SideOfSquare(a.tensor());
  const DType dtype = LinalgType(Promote(DTypeOf(a), DTypeOf(b)));
  const Tensor matrix = InLinalgLanes(a.tensor(), dtype);
  Tensor packed;  // The last element of each matrix is zero if it is singular.
  Tensor x = WithRightSides(matrix, b.tensor(), [&](const Tensor& given) {
    const Tensor sides = InLinalgLanes(given, dtype), spread = SpreadLike(matrix, sides);
    if (IsSmallAndUnshared(matrix, sides)) {
      packed = ApplyLinalg(Op::kSolve, {NodeOf(spread), NodeOf(sides)}, {LinalgKernel::kSolve});
      return SliceAxis(packed, ShapeOf(packed).rank() - 2, 0, n);
    }
    packed = FactorsOf(matrix);
    return ApplyLinalg(Op::kLuSolve,
                       {NodeOf(SpreadLike(packed, sides)), NodeOf(sides), NodeOf(spread)},
                       {LinalgKernel::kLuSolve});
  });
  if (!options.nan_on_failure && n > 0)
    x = UnlessFailed(x, Detach(packed)[{ellipsis, -1, -1}] == 0, "is singular");
  return Cast(x, dtype);
}

Tensor solve_triangular(Input a, Input b, TriangularOptions options) {
  const Call call("linalg::solve_triangular", a);
  SideOfSquare(a.tensor());
  const DType dtype = LinalgType(Promote(DTypeOf(a), DTypeOf(b)));
  const Tensor matrix = InLinalgLanes(a.tensor(), dtype);
  Tensor x = WithRightSides(matrix, b.tensor(), [&](const Tensor& sides) {
    return ApplyLinalg(
        Op::kTriangularSolve,
        {NodeOf(SpreadLike(matrix, sides)), NodeOf(InLinalgLanes(sides, dtype))},
        {LinalgKernel::kTriangularSolve, options.upper, options.unit_diagonal, options.transpose});
  });
  if (!options.nan_on_failure && !options.unit_diagonal)
    x = UnlessFailed(x, any_of(diagonal(Detach(matrix)) == 0, -1), "is singular");
  return Cast(x, dtype);
}

Tensor cholesky_solve(Input lower, Input b, FailureOptions options) {
  const Call call("linalg::cholesky_solve", lower);
  SideOfSquare(lower.tensor());
  const DType dtype = LinalgType(Promote(DTypeOf(lower), DTypeOf(b)));
  const Tensor factor = InLinalgLanes(lower.tensor(), dtype);
  const auto both = [&](const Tensor& sides) {
    const Tensor half = solve_triangular(factor, Cast(sides, DTypeOf(factor)),
                                         {.nan_on_failure = options.nan_on_failure});
    return solve_triangular(factor, half, {.transpose = true, .nan_on_failure = true});
  };
  return Cast(WithRightSides(factor, b.tensor(), both), dtype);
}

Tensor inv(Input a, FailureOptions options) {
  const Call call("linalg::inv", a);
  return solve(a, eye(SideOfSquare(a.tensor()), LinalgType(DTypeOf(a))), options);
}

Tensor det(Input a) {
  const Call call("linalg::det", a);
  SideOfSquare(a.tensor());
  const DType dtype = LinalgType(DTypeOf(a));
  const Tensor matrix = InLinalgLanes(a.tensor(), dtype);
  return Cast(Determinant(matrix, FactorsOf(matrix), LinalgKernel::kDeterminant), dtype);
}

SignAndLog slogdet(Input a) {
  const Call call("linalg::slogdet", a);
  SideOfSquare(a.tensor());
  const DType dtype = LinalgType(DTypeOf(a));
  const Tensor matrix = InLinalgLanes(a.tensor(), dtype), factors = FactorsOf(matrix);
  return {Cast(Determinant(matrix, factors, LinalgKernel::kDeterminantSign), dtype),
          Cast(Determinant(matrix, factors, LinalgKernel::kLogDeterminant), dtype)};
}

Lu lu(Input a) {
  const Call call("linalg::lu", a);
  const int64_t n = SideOfSquare(a.tensor());
  const DType dtype = LinalgType(DTypeOf(a));
  const Tensor packed = ApplyLinalg(Op::kLu, {NodeOf(InLinalgLanes(a.tensor(), dtype))},
                                    {.routine = LinalgKernel::kLu, .keeps_scales = true});
  const Tensor both = Cast(PackedRows(packed, 0, n), dtype);
  return {Cast(squeeze(PackedRows(packed, n, 1), -2), i64), tril(both, -1) + eye(n, dtype),
          triu(both)};
}

Qr qr(Input a) {
  const Call call("linalg::qr", a);
  const NoAutocast as_they_are(graph::modes.autocast, {});
  const int64_t m = MatrixShape(a.tensor())[-2], n = ShapeOf(a)[-1], k = std::min(m, n);
  const int last = ShapeOf(a).rank() - 1;
  const DType dtype = LinalgType(DTypeOf(a));
  const Tensor matrix = InLinalgLanes(a.tensor(), dtype);
  const Tensor packed =
      ApplyLinalg(Op::kQr, {NodeOf(SliceAxis(matrix, last, 0, k))}, {LinalgKernel::kQr});
  const Tensor q = PackedRows(packed, 0, m);
  Tensor r = PackedRows(packed, m, k);
  if (n > k) r = concat({r, matmul(Turned(q), SliceAxis(matrix, last, k, n - k))}, -1);
  return {Cast(q, dtype), Cast(r, dtype)};
}

}  // namespace lull::linalg
