// Diagonals, products of vectors and norms.
#include "imperative/science/matrices.h"

#include <algorithm>
#include <cstdlib>
#include <vector>

namespace lull {
namespace internal {

const Shape& MatrixShape(const Tensor& a) {
  const Shape& shape = KnownShape(a);
  if (shape.rank() < 2) Fail<ShapeError>("it needs a matrix, but the shape is ", shape);
  return shape;
}

int64_t SideOfSquare(const Tensor& a) {
  const Shape& shape = MatrixShape(a);
  if (shape[-1] != shape[-2])
    Fail<ShapeError>("it needs a square matrix, but the shape is ", shape);
  return shape[-1];
}

DType LinalgType(DType dtype) { return FloatFor(RequireReal(dtype)); }

Tensor InLinalgLanes(const Tensor& a, DType dtype) {
  // LAPACK counts its workspace, of up to four times as many, in 32 bits.
  constexpr int64_t kMaxElements = 500'000'000;
  const Shape& shape = KnownShape(a);
  if (shape.rank() >= 2 && shape[-1] * shape[-2] > kMaxElements)
    Fail<ShapeError>("a matrix has at most ", kMaxElements, " elements, but the shape is ", shape);
  return Cast(a, kernels::LaneOf(dtype));
}

Tensor PackedRows(const Tensor& packed, int64_t first, int64_t count) {
  return Turned(SliceAxis(packed, ShapeOf(packed).rank() - 1, first, count));
}

Tensor UnlessFailed(const Tensor& x, const Tensor& flags, const char* problem) {
  return Vetted(x, flags, [batch = ShapeOf(flags), problem](int64_t place) {
    Dims index(batch.rank());
    for (int axis = batch.rank() - 1; axis >= 0; place /= batch[axis--])
      index[axis] = place % batch[axis];
    const std::string which = index.empty() ? "the matrix"
                              : index.size() == 1
                                  ? graph::Text("element ", index[0], " of the batch")
                                  : graph::Text("element ", graph::ToShape(index), " of the batch");
    return graph::Text(which, " ", problem, "; nan_on_failure gives NaN instead");
  });
}

Tensor WithRightSides(const Tensor& a, const Tensor& b,
                      const std::function<Tensor(const Tensor&)>& solve) {
  const Shape &left = ShapeOf(a), &right = KnownShape(b);
  if (right.rank() == 0 || right[right.rank() == 1 ? -1 : -2] != left[-2]) {
    Fail<ShapeError>(
        "b must be one vector or [..., rows, columns] with a's rows, but the shapes are ", left,
        " and ", right);
  }
  if (right.rank() == 1) return squeeze(WithRightSides(a, expand_dims(b, 1), solve), -1);
  const std::optional<Shape> batch = graph::Broadcast(BatchOf(a), BatchOf(b));
  if (!batch) Fail<ShapeError>("the leading axes of ", left, " and ", right, " do not broadcast");
  if (left.rank() > 2 || right.rank() == 2)
    return solve(broadcast_to(b, graph::Joined(*batch, {right[-2], right[-1]})));
  const Tensor rows = Reshape(Turned(b), {kernels::Product(*batch) * right[-1], right[-2]});
  return Turned(Reshape(Turned(solve(Turned(rows))), graph::Joined(*batch, {right[-1], left[-1]})));
}

}  // namespace internal

namespace linalg {

using namespace internal;

namespace {

void RequireVectors(const Input& a, const Input& b) {
  if (ShapeOf(a).rank() == 0 || ShapeOf(b).rank() == 0)
    Fail<ShapeError>("both sides need an axis, but the shapes are ", ShapeOf(a), " and ",
                     ShapeOf(b));
}

// Of sizes, and so 0 for none.
Tensor LargestOf(const Tensor& sizes) {
  return ShapeOf(sizes)[-1] == 0 ? sum(sizes, -1) : max(sizes, -1);
}

}  // namespace

Tensor diagonal(Input a, int64_t k) {
  const Call call("linalg::diagonal", a);
  const int64_t m = MatrixShape(a.tensor())[-2], n = ShapeOf(a)[-1];
  k = std::clamp(k, -m, n);
  const int64_t count = std::min(m + std::min<int64_t>(k, 0), n - std::max<int64_t>(k, 0));
  return SliceAxis(flatten(a, -2), ShapeOf(a).rank() - 2,
                   count == 0 ? 0
                   : k < 0    ? -k * n
                              : k,
                   count, n + 1);
}

Tensor diag_embed(Input v, int64_t k) {
  const Call call("linalg::diag_embed", v);
  const int rank = KnownShape(v.tensor()).rank();
  if (rank == 0) Fail<ShapeError>("it needs a vector, but the shape is ()");
  std::vector<std::pair<int64_t, int64_t>> margins(rank);
  k = std::clamp(k, -graph::kMaxElements, graph::kMaxElements);
  margins.back() = {std::max<int64_t>(k, 0), std::max<int64_t>(-k, 0)};
  const Tensor columns = pad(v, margins), index = IotaAlong({ShapeOf(columns)[-1]}, 0, i64);
  return where(index - expand_dims(index, 1) == k, expand_dims(columns, -2), false);
}

Tensor diag(Input x, int64_t k) {
  const Call call("linalg::diag", x);
  if (ShapeOf(x).rank() > 2) {
    Fail<ShapeError>("it needs a vector or a matrix, but the shape is ", ShapeOf(x),
                     "; diagonal and diag_embed take a batch");
  }
  return ShapeOf(x).rank() == 2 ? diagonal(x, k) : diag_embed(x, k);
}

Tensor trace(Input a) {
  const Call call("linalg::trace", a);
  return sum(diagonal(a), -1);
}

Tensor outer(Input a, Input b) {
  const Call call("linalg::outer", a);
  RequireVectors(a, b);
  return expand_dims(a, -1) * expand_dims(b, -2);
}

Tensor cross(Input a, Input b) {
  const Call call("linalg::cross", a);
  RequireVectors(a, b);
  if (!RequireEqual(ShapeOf(a)[-1], 3) || !RequireEqual(ShapeOf(b)[-1], 3))
    Fail<ShapeError>("it needs vectors of 3, but the shapes are ", ShapeOf(a), " and ", ShapeOf(b));
  const auto [a0, a1, a2] = split<3>(a, -1);
  const auto [b0, b1, b2] = split<3>(b, -1);
  return concat({a1 * b2 - a2 * b1, a2 * b0 - a0 * b2, a0 * b1 - a1 * b0}, -1);
}

Tensor kron(Input a, Input b) {
  const Call call("linalg::kron", a);
  RequireVectors(a, b);
  if (ShapeOf(a).rank() == 1 && ShapeOf(b).rank() == 1) return flatten(outer(a, b));
  const auto spread = [](const Input& x, int first) {
    const Tensor matrix = ShapeOf(x).rank() == 1 ? expand_dims(x, 0) : x.tensor();
    return expand_dims(expand_dims(matrix, first), first - 2);
  };
  const Tensor blocks = spread(a, -1) * spread(b, -2);
  const Shape& shape = ShapeOf(blocks);
  return Reshape(blocks, graph::Joined(graph::Part(shape, 0, shape.rank() - 4),
                                       {(Size(shape[-4]) * shape[-3]).code(),
                                        (Size(shape[-2]) * shape[-1]).code()}));
}

Tensor matrix_norm(Input a, Norm norm) {
  const Call call("linalg::matrix_norm", a);
  MatrixShape(a.tensor());
  if (norm == Norm::frobenius) return l2_norm(a, {-2, -1});
  if (norm == Norm::spectral) return LargestOf(svdvals(a, {.nan_on_failure = true}));
  if (norm == Norm::nuclear) return sum(svdvals(a, {.nan_on_failure = true}), -1);
  const Tensor sizes = abs(Cast(a.tensor(), InexactFor(DTypeOf(a))));
  return LargestOf(sum(sizes, norm == Norm::one ? -2 : -1));
}

}  // namespace linalg
}  // namespace lull
