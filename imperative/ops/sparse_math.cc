#include "imperative/ops/sparse_math.h"

#include <algorithm>
#include <cmath>
#include <memory>
#include <ranges>
#include <span>
#include <variant>
#include <vector>

#include "graph/flush/auto_flush.h"
#include "imperative/core/promotion.h"
#include "lull/attention.h"
#include "lull/convolution.h"
#include "lull/runtime.h"

namespace lull::internal {

// The entries of a sum before they are sorted. The next sum starts from these, unless something has
// computed this one. So a running sum sorts once, and not for each of its terms.
struct SparseTerms {
  struct Run {
    Tensor values, indices;  // An index past the last place stands for no entry.
    int64_t capacity() const { return ShapeOf(indices)[0]; }
  };

  std::vector<Run> runs;            // Each over twice as long as the next, so that there are few.
  int64_t counted = 0;              // The largest capacity among the terms whose counts were known.
  bool sorts_earlier_sums = false;  // Whether a term is made from a sum that is pending too.
};

namespace {

void Truncate(SparseParts& parts, int64_t most_entries) {
  const int64_t capacity = CapacityFor(most_entries);
  if (parts.capacity() <= capacity) return;
  for (Tensor* part : {&parts.values, &parts.indices}) *part = SliceAxis(*part, 0, 0, capacity);
}

// For CSR, each index is a place in the whole matrix.
SparseTerms TermsOf(const Tensor& x, Size limit) {
  SparseParts parts = PartsOf(x);
  const Node* count = NodeOf(parts.count);
  const bool is_counted = count->evaluated && !count->failure;
  if (const auto& terms = SparseOf(NodeOf(x))->terms; terms != nullptr && !is_counted)
    return *terms;
  if (is_counted) Truncate(parts, parts.count.item<int64_t>());
  if (parts.offsets.defined())
    parts.indices = RowsOf(parts) * ScalarOf(ShapeOf(x)[1], i64) + parts.indices;
  const Tensor in_use = IotaAlong(ShapeOf(parts.indices), 0, i64) < parts.count;
  return {{{parts.values, where(in_use, parts.indices, ScalarOf(limit, i64))}},
          is_counted ? parts.capacity() : 0,
          !is_counted};
}

SparseTerms::Run Joined(std::span<const SparseTerms::Run> runs) {
  if (runs.size() == 1) return runs[0];
  Tensors values, indices;
  for (const SparseTerms::Run& run : runs) {
    values.push_back(run.values);
    indices.push_back(run.indices);
  }
  return {concat(values), concat(indices)};
}

SparseTerms Added(BinaryOp op, SparseTerms left, const SparseTerms& right, DType dtype) {
  std::vector<SparseTerms::Run>& runs = left.runs;
  for (Tensor& values : runs | std::views::transform(&SparseTerms::Run::values))
    values = Cast(graph::modes.no_grad ? Detach(values) : values, dtype);
  for (const auto& [values, indices] : right.runs) {
    runs.push_back({op(0, Cast(values, dtype)), indices});
    while (runs.size() > 1 && runs.end()[-2].capacity() <= 2 * runs.back().capacity()) {
      runs.end()[-2] = Joined(std::span(runs).last(2));
      runs.pop_back();
    }
  }
  return {std::move(runs), std::max(left.counted, right.counted),
          left.sorts_earlier_sums || right.sorts_earlier_sums};
}

// A sum has the capacity of all its terms, though they may all be for the same few places. Only its
// count tells, so it is computed whenever it has grown well past the last one known.
void CountIfGrown(const Tensor& sum, int64_t capacity, const SparseTerms& terms) {
  constexpr int64_t kMaxGrowth = 3;
  const int64_t harmless = terms.sorts_earlier_sums ? 0 : 1024;  // One small sort costs little.
  if (capacity <= std::max(harmless, kMaxGrowth * terms.counted)) return;
  graph::ComputeEarly(StoredNodes({sum}));
}

}  // namespace

Tensor CsrTimesDense(const Tensor& a, const Tensor& b) {
  const SparseParts parts = PartsOf(a);
  const Tensor matrix = ShapeOf(b).rank() == 2 ? b : expand_dims(b, 1);
  const Tensor product =
      Apply(Op::kSparseProduct, {graph::WithSize(ShapeOf(matrix), 0, ShapeOf(a)[0]), DTypeOf(b)},
            {NodeOf(parts.indices), NodeOf(parts.offsets), NodeOf(Cast(parts.values, DTypeOf(b))),
             NodeOf(matrix)},
            graph::SparseProduct{kernels::SparseKernel::kProduct});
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
  const auto terms = std::make_shared<const SparseTerms>(
      Added(op, TermsOf(a.tensor(), limit), TermsOf(b.tensor(), limit), dtype));
  const SparseTerms::Run all = Joined(terms->runs);
  SparseParts sum = Coalesced(
      {.values = all.values, .indices = all.indices, .count = ScalarOf(all.capacity(), i64)},
      limit);
  if (limit.known()) Truncate(sum, limit.code());
  if (storage == Storage::csr) {
    const Tensor width = ScalarOf(graph::Max(shape[1], 1), i64);
    const Tensor in_use = FirstRows(ones({sum.capacity()}, i64), sum.count);
    const Tensor rows = Apply(Op::kFloorDivide, {NodeOf(sum.indices), NodeOf(width)});
    sum.offsets = cumsum(AddToZeros({(Size(shape[0]) + 1).code()}, rows + in_use, in_use), 0);
    sum.indices -= rows * width;
  }
  Tensor result = Assemble(storage, sum, shape, terms);
  CountIfGrown(result, all.capacity(), *terms);
  return result;
}

Tensor SparseScaled(BinaryOp op, const Operand& x, const Operand& factor) {
  if (!IsSparse(x)) return {};
  if (const auto& number = factor.number()) {
    const double value = std::visit([](auto each) { return static_cast<double>(each); }, *number);
    if (!std::isfinite(value) || (value == 0 && op == BinaryOp{operator/})) return {};
  } else if (ShapeOf(factor.tensor()).rank() != 0 || IsComplex(DTypeOf(factor.tensor()))) {
    return {};
  }
  SparseParts parts = PartsOf(x.tensor());
  parts.values = FirstRows(op(parts.values, factor), parts.count);
  return Assemble(x.tensor().storage(), parts, ShapeOf(x.tensor()));
}

}  // namespace lull::internal
