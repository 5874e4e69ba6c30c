// Triangular factors, and the solutions and determinants that come from them.
#include <array>
#include <cmath>

#include "graph/program/ops/linalg.h"

namespace lull::graph {
namespace {

using kernels::LinalgKernel;

enum Half : uint8_t { kLower, kUnitLower, kUpper };

// The inverse of the triangle's transpose, times b.
Value SolveTransposed(Value triangle, Half half, Value b) {
  return Emit(
      Op::kTriangularSolve, {triangle, b},
      LinalgMode{{LinalgKernel::kTriangularSolve, half == kUpper, half == kUnitLower, true}});
}

// b times the inverse of the upper triangle's transpose.
Value OverTransposed(Value b, Value upper) {
  return Transposed(Emit(Op::kTriangularSolve, {upper, Transposed(b)},
                         LinalgMode{{LinalgKernel::kTriangularSolve, /*upper=*/true}}));
}

// The symmetric gradient. By halves, as in Murray's "Differentiation of the Cholesky
// decomposition", it takes a fifth of the formula's arithmetic.
Value CholeskyGradient(Value factor, Value cotangent) {
  constexpr int64_t kMaxUncut = 96;
  const int64_t n = factor.shape()[-1];
  if (n <= kMaxUncut) {
    const Value product = Dot(Transposed(factor), cotangent);
    const Value mirrored = Where(DiagonalNumbers(product) <= 0, product, Transposed(product));
    return 0.5 *
           SolveTransposed(factor, kLower, Transposed(SolveTransposed(factor, kLower, mirrored)));
  }
  const int rank = factor.shape().rank();
  const std::array<int64_t, 3> cuts = {0, kernels::RoundUp(n / 2, 16), n};
  const auto block = [&](Value x, int row, int column) {
    const Value rows = SliceOf(x, rank - 2, cuts[row], cuts[row + 1] - cuts[row]);
    return SliceOf(rows, rank - 1, cuts[column], cuts[column + 1] - cuts[column]);
  };
  const Value first = block(factor, 0, 0), below = block(factor, 1, 0);
  const Value last = CholeskyGradient(block(factor, 1, 1), block(cotangent, 1, 1));
  const Value above =
      SolveTransposed(first, kLower, Transposed(0.5 * block(cotangent, 1, 0) - Dot(last, below)));
  const Value top = CholeskyGradient(first, block(cotangent, 0, 0) - 2 * Dot(above, below));
  return Concat(std::array{Concat(std::array{top, above}, rank - 1),
                           Concat(std::array{Transposed(above), last}, rank - 1)},
                rank - 2);
}

// What lies above the diagonal is constant, and its cotangent may be anything.
Value PullCholesky(Value y, Value cotangent, int /*i*/) {
  return CholeskyGradient(y, LowerOf(cotangent));
}

Value PullLu(Value y, Value cotangent, int /*i*/) {
  const int64_t n = y[0].shape()[-1];
  const Value both = PackedRows(y, 0, n), pulled = PackedRows(cotangent, 0, n);
  const Value lower = LowerOf(both, -1) + IdentityLike(both);
  const Value inner = Where(DiagonalNumbers(both) < 0, Dot(Transposed(lower), LowerOf(pulled, -1)),
                            Dot(UpperOf(pulled), Transposed(UpperOf(both))));
  const Value rows = CastTo(Iota(y.program(), {n, 1}), y.dtype());
  return Dot(CastTo(rows == PackedRows(y, n, 1), y.dtype()),
             OverTransposed(SolveTransposed(both, kUnitLower, inner), both));
}

Value PullQr(Value y, Value cotangent, int /*i*/) {
  const int64_t m = y[0].shape()[-2], n = y[0].shape()[-1];
  const Value q = PackedRows(y, 0, m), r = PackedRows(y, m, n),
              pulled = PackedRows(cotangent, 0, m);
  const Value inner =
      Dot(r, Transposed(UpperOf(PackedRows(cotangent, m, n)))) - Dot(Transposed(pulled), q);
  // A column that depends on those before it leaves only rounding on the diagonal.
  const Value sizes = Emit(Op::kAbs, {Untracked(r)});
  const double rounding = 4 * std::sqrt(m) * kernels::EpsilonOf(r.dtype());
  const Value is_lost = sizes <= rounding * Emit(Op::kMax, {sizes}, AxisSet{r.shape().rank() - 2});
  return OverTransposed(
      pulled + Dot(q, Where(DiagonalNumbers(inner) <= 0, inner, Transposed(inner))),
      Where(Emit(Op::kAnd, {DiagonalNumbers(r) == 0, is_lost}), r.Constant(NAN), r));
}

// Simplify merges the two solutions.
Value PullSolution(Value y, Value cotangent, int i) {
  LinalgKernel::Mode mode = y.Attr<LinalgMode>().mode;
  mode.transposes = !mode.transposes;
  const bool is_triangular = y.op() == Op::kTriangularSolve;
  if (i == 0 && !is_triangular) return {};  // The matrix stands for its factors.
  const Value pulled = is_triangular ? Emit(y.op(), {y[0], cotangent}, LinalgMode{mode})
                                     : Emit(y.op(), {y[0], cotangent, y[2]}, LinalgMode{mode});
  if (i == 1) return pulled;
  const Value whole = mode.transposes ? Dot(-pulled, Transposed(y)) : Dot(y, Transposed(-pulled));
  if (!is_triangular) return whole;
  return mode.upper ? UpperOf(whole, mode.is_unit ? 1 : 0) : LowerOf(whole, mode.is_unit ? -1 : 0);
}

Value PullSmallSolution(Value y, Value cotangent, int i) {
  const Value a = y[0];
  const auto solution = [&](Value x) { return SliceOf(x, a.shape().rank() - 2, 0, a.shape()[-1]); };
  const Value pulled = Emit(Op::kLuSolve, {LuOf(a), solution(cotangent), a},
                            LinalgMode{{.routine = LinalgKernel::kLuSolve, .transposes = true}});
  return i == 1 ? pulled : Dot(-pulled, Transposed(solution(y)));
}

// The elements that share a matrix are more columns of one solution.
Value BatchSolutions(const Batch& x) {
  if (x.Varies(0)) return BatchAlike(x);
  const int last = x.y.shape().rank() - 1;
  const Value b = Fold(x.Spread(1), last);
  if (x.y.op() == Op::kTriangularSolve) return x.RepeatFolded({x[0], b}, last);
  return x.Varies(2) ? BatchAlike(x) : x.RepeatFolded({x[0], b, x[2]}, last);
}

Value PullDeterminant(Value y, Value cotangent, int i) {
  const Routine routine = y.Attr<LinalgMode>().mode.routine;
  if (i == 0 || routine == LinalgKernel::kDeterminantSign) return {};
  return cotangent *
         (routine == LinalgKernel::kDeterminant ? CofactorsOf : InverseOfTranspose)(y[1], y[0]);
}

constexpr auto kSolveOps = std::to_array<OpRules>({
    LinalgOp(Op::kCholesky, "cholesky", PullCholesky),
    LinalgOp(Op::kLu, "lu", PullLu),
    LinalgOp(Op::kQr, "qr", PullQr),
    LinalgOp(Op::kTriangularSolve, "triangular_solve", PullSolution, BatchSolutions),
    LinalgOp(Op::kSolve, "solve", PullSmallSolution),
    LinalgOp(Op::kLuSolve, "lu_solve", PullSolution, BatchSolutions),
    LinalgOp(Op::kDeterminant, "determinant", PullDeterminant),
});

}  // namespace

std::span<const OpRules> SolveOps() { return kSolveOps; }

}  // namespace lull::graph
