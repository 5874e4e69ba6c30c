#include "imperative/sparse_math.h"

#include <algorithm>
#include <cmath>
#include <variant>

#include "imperative/promotion.h"

namespace lull::internal {
namespace {

void Truncate(SparseParts& parts, int64_t most_entries) {
  const int64_t capacity = CapacityFor(most_entries);
  if (parts.capacity() <= capacity) return;
  for (Tensor* part : {&parts.values, &parts.indices}) *part = SliceAxis(*part, 0, 0, capacity);
}

// For CSR, each index is a place in the whole matrix. A sum has the capacity of both its terms, so
// without a look at their counts a running sum would grow for ever.
SparseParts Flattened(const Tensor& x) {
  SparseParts parts = PartsOf(x);
  const Node* count = NodeOf(parts.count);
  if (count->evaluated && !count->failure) Truncate(parts, parts.count.item<int64_t>());
  if (parts.offsets.defined())
    parts.indices = RowsOf(parts) * ScalarOf(ShapeOf(x)[1], i64) + parts.indices;
  return parts;
}

// Coalesced takes an index of `limit` for no entry.
Tensor IndicesOrLimit(const SparseParts& parts, Size limit) {
  return where(IotaAlong(ShapeOf(parts.indices), 0, i64) < parts.count, parts.indices,
               ScalarOf(limit, i64));
}

}  // namespace

Tensor CsrTimesDense(const Tensor& a, const Tensor& b) {
  const SparseParts parts = PartsOf(a);
  const Tensor matrix = ShapeOf(b).rank() == 2 ? b : expand_dims(b, 1);
  const Tensor product =
      Apply(Op::kSparseProduct, {graph::WithSize(ShapeOf(matrix), 0, ShapeOf(a)[0]), DTypeOf(b)},
            {NodeOf(parts.indices), NodeOf(parts.offsets), NodeOf(Cast(parts.values, DTypeOf(b))),
             NodeOf(matrix)},
            kernels::SparseKernel::kProduct);
  return Reshape(product, graph::WithSize(ShapeOf(b), 0, ShapeOf(a)[0]));
}

Tensor SparseSum(BinaryOp op, const Operand& a, const Operand& b) {
  if (!IsSparse(a) || !IsSparse(b)) return {};
  const Storage storage = a.tensor().storage();
  const Shape& shape = ShapeOf(a.tensor());
  const Shape& other = ShapeOf(b.tensor());
  const auto may_be_equal = [](Size x, Size y) {
    return !x.known() || !y.known() || x.code() == y.code();
  };
  const DType dtype = ResultType(a, b);
  if (storage != b.tensor().storage() || dtype == boolean ||
      !std::ranges::equal(shape, other, may_be_equal))
    return {};
  RequireEqual(shape, other);

  if (SparseParts own = PartsOf(a.tensor()), others = PartsOf(b.tensor());
      NodeOf(own.indices) == NodeOf(others.indices) && NodeOf(own.count) == NodeOf(others.count)) {
    own.values = op(own.values, others.values);
    return Assemble(storage, own, shape);
  }
  const Size limit = storage == Storage::csr ? graph::CountOf(shape) : Size(shape[0]);
  const SparseParts left = Flattened(a.tensor());
  const SparseParts right = Flattened(b.tensor());
  SparseParts sum =
      Coalesced({.values = concat({Cast(left.values, dtype), op(0, Cast(right.values, dtype))}),
                 .indices = concat({IndicesOrLimit(left, limit), IndicesOrLimit(right, limit)}),
                 .count = ScalarOf(left.capacity() + right.capacity(), i64)},
                limit);
  if (limit.known()) Truncate(sum, limit.code());
  if (storage == Storage::csr) {
    const Tensor width = ScalarOf(graph::Max(shape[1], 1), i64);
    const Tensor in_use = FirstRows(ones({sum.capacity()}, i64), sum.count);
    const Tensor rows = Apply(Op::kFloorDivide, {NodeOf(sum.indices), NodeOf(width)});
    sum.offsets = cumsum(AddToZeros({(Size(shape[0]) + 1).code()}, rows + in_use, in_use), 0);
    sum.indices -= rows * width;
  }
  return Assemble(storage, sum, shape);
}

Tensor SparseScaled(BinaryOp op, const Operand& x, const Operand& factor) {
  if (!IsSparse(x)) return {};
  if (const auto& number = factor.number()) {
    const double value = std::visit([](auto each) { return static_cast<double>(each); }, *number);
    if (!std::isfinite(value) || (value == 0 && op == BinaryOp{operator/})) return {};
  } else if (ShapeOf(factor.tensor()).rank() != 0) {
    return {};
  }
  SparseParts parts = PartsOf(x.tensor());
  parts.values = FirstRows(op(parts.values, factor), parts.count);
  return Assemble(x.tensor().storage(), parts, ShapeOf(x.tensor()));
}

}  // namespace lull::internal
