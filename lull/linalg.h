// Linear algebra. Leading axes are a batch, and broadcast. Factorizations take f32 or f64; 16-bit
// floats are computed in f32, and integers in the default float.
#pragma once

#include <cstdint>
#include <optional>

#include "lull/tensor.h"

namespace lull::linalg {

// A matrix that is singular, not positive definite, or not finite where an op iterates, is a
// ValueError at the read.
struct FailureOptions {
  bool nan_on_failure = false;  // Its result is NaN instead.
};

// The lower factor. It reads a's lower triangle, and its gradient is symmetric, as in PyTorch.
Tensor cholesky(Input a, FailureOptions options = {});

// In these, b is one vector, or [..., rows, columns].
Tensor solve(Input a, Input b, FailureOptions options = {});
struct TriangularOptions {
  bool upper = false, transpose = false, unit_diagonal = false, nan_on_failure = false;
};
// It reads only that triangle.
Tensor solve_triangular(Input a, Input b, TriangularOptions options = {});
// solve, for the matrix whose Cholesky factor that is.
Tensor cholesky_solve(Input lower, Input b, FailureOptions options = {});

struct RankOptions {
  // Singular values up to this share of the largest count as 0. By default, the type's epsilon
  // times the longer side.
  std::optional<double> cutoff;
  bool nan_on_failure = false;
};
// Of the solutions with the least squared residual, the shortest.
Tensor lstsq(Input a, Input b, RankOptions options = {});

Tensor inv(Input a, FailureOptions options = {});
Tensor pinv(Input a, RankOptions options = {});
Tensor det(Input a);
struct SignAndLog {
  Tensor sign, log;
};
// For a determinant of zero, 0 and -inf.
SignAndLog slogdet(Input a);
// The exponential of a matrix.
Tensor expm(Input a);

struct Lu {
  Tensor rows;  // i64: l times u is a with its rows in this order.
  Tensor l, u;
};
// With partial pivoting, of a square matrix, which may be singular.
Lu lu(Input a);
struct Qr {
  Tensor q, r;
};
// Reduced: q has as many columns as a's shorter side.
Qr qr(Input a);
struct Eigh {
  Tensor values, vectors;  // The values rise, and each has a column.
};
// Of a symmetric matrix. As for cholesky, it reads the lower triangle.
Eigh eigh(Input a, FailureOptions options = {});
Tensor eigvalsh(Input a, FailureOptions options = {});
struct Svd {
  Tensor u, s, vh;  // The values fall.
};
// Reduced, as for qr.
Svd svd(Input a, FailureOptions options = {});
Tensor svdvals(Input a, FailureOptions options = {});

// The rest take any type of number.

// Diagonal k of the last two axes. Those above the main one are positive.
Tensor diagonal(Input a, int64_t k = 0);
// The square matrices that have the last axis as that diagonal.
Tensor diag_embed(Input v, int64_t k = 0);
// diag_embed of one vector, or the diagonal of one matrix.
Tensor diag(Input x, int64_t k = 0);
Tensor trace(Input a);
// Of vectors along the last axis.
Tensor outer(Input a, Input b);
Tensor cross(Input a, Input b);
// Of the last two axes, or of two vectors.
Tensor kron(Input a, Input b);

enum class Norm : uint8_t {
  frobenius,
  one,       // The largest sum of sizes in a column.
  infinity,  // The same in a row.
  spectral,  // The largest singular value.
  nuclear,   // The sum of those.
};
Tensor matrix_norm(Input a, Norm norm = Norm::frobenius);

}  // namespace lull::linalg
