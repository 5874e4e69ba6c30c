#include "imperative/ops/sparse.h"

#include <bit>
#include <utility>

#include "imperative/ops/lookup.h"
#include "lull/attention.h"
#include "lull/convolution.h"
#include "lull/runtime.h"

namespace lull {
namespace internal {
namespace {

Tensor DenseValue(Storage storage, const SparseParts& parts, const Shape& shape) {
  if (storage == Storage::row_sparse) return AddToZeros(shape, parts.indices, parts.values);
  const Tensor places = RowsOf(parts) * ScalarOf(shape[1], i64) + parts.indices;
  return Reshape(AddToZeros({graph::CountOf(shape).code()}, places, parts.values), shape);
}

int64_t CountOfEntries(const Input& values) {
  if (Size(ShapeOf(values)[0]).known()) return ShapeOf(values)[0];
  graph::SizeTrace::NotePeek();
  Fail<ShapeError>("the number of values is unknown");
}

Tensor IndexList(const Input& x, const char* what, int64_t count) {
  if (!IsInteger(DTypeOf(x)) || ShapeOf(x) != Shape{count}) {
    Fail<ShapeError>("the ", what, " must be integers of shape ", Shape{count}, ", but they are ",
                     DTypeOf(x), " ", ShapeOf(x));
  }
  return Cast(x.tensor(), i64);
}

// Checks the indices along that axis, and pads both to a capacity.
SparseParts Entries(const Input& values, const Input& indices, const Shape& shape, int axis) {
  const int64_t count = CountOfEntries(values);
  const char* plural = axis == 0 ? "rows" : "columns";
  const Tensor places = CheckedNumbers(IndexList(indices, plural, count), shape[axis],
                                       axis == 0 ? "row" : "column", plural);
  const auto padded = [count](const Tensor& x) {
    std::vector<std::pair<int64_t, int64_t>> widths(ShapeOf(x).rank());
    widths[0].second = CapacityFor(count) - count;
    // Never x itself, whose history would get past a NoGrad or a Step.
    return widths[0].second == 0 ? Apply(Op::kIdentity, {NodeOf(x)}) : pad(x, widths);
  };
  return {
      .values = padded(values.tensor()), .indices = padded(places), .count = tensor(count, i64)};
}

// With room for as many as there are, which it reads.
SparseParts CompressTightly(const Tensor& items, const Tensor& flags) {
  return Compress(items, flags, CapacityFor(sum(flags).item<int64_t>()));
}

void CheckRank(Storage storage, const Shape& shape) {
  graph::CheckShape(shape);
  if (storage == Storage::csr ? shape.rank() != 2 : shape.rank() == 0) {
    Fail<ShapeError>(storage, " storage needs ", storage == Storage::csr ? "two axes" : "an axis",
                     ", but the shape is ", shape);
  }
}

}  // namespace

SparseParts PartsOf(const Tensor& sparse) {
  const graph::SparseDetail& detail = *SparseOf(NodeOf(sparse));
  return {Wrap(detail.values), Wrap(detail.indices), Wrap(detail.offsets), Wrap(detail.count)};
}

Tensor Assemble(Storage storage, const SparseParts& parts, const Shape& shape,
                std::shared_ptr<const SparseTerms> terms) {
  const graph::Override stay_lazy(graph::tracing.must_stay_lazy, true);
  const auto hold = [](const Tensor& part) { return Handle(Access::node(part)); };
  return Wrap(graph::RecordSparse(NodeOf(DenseValue(storage, parts, shape)),
                                  {storage, hold(parts.values), hold(parts.indices),
                                   hold(parts.offsets), hold(parts.count), std::move(terms)}));
}

SparseParts Coalesced(const SparseParts& parts, Size limit) {
  const int64_t capacity = parts.capacity();
  const Tensor place = IotaAlong({capacity}, 0, i64);
  const Tensor none = ScalarOf(limit, i64);
  const Tensor keys = where(place < parts.count, parts.indices, none);
  const Tensor order = argsort(keys, 0);
  const Tensor sorted = TakeChecked(keys, order, 0);
  const Tensor starts = ((place == 0) | (sorted != roll(sorted, 1, 0))) & (sorted < none);
  const Tensor slots = maximum(cumsum(starts, 0) - 1, 0);
  return {.values = AddToZeros(ShapeOf(parts.values), slots, TakeChecked(parts.values, order, 0)),
          .indices = AddToZeros({capacity}, slots, where(starts, sorted, 0)),
          .count = sum(starts)};
}

SparseParts Compress(const Tensor& items, const Tensor& flags, int64_t capacity) {
  const Tensor count = sum(flags);
  const Tensor positions = PositionsOf(flags, capacity);
  return {.values = FirstRows(TakeChecked(items, positions, 0), count),
          .indices = positions,
          .count = count};
}

int64_t CapacityFor(int64_t count) {
  const auto step =
      static_cast<int64_t>(std::max<uint64_t>(std::bit_floor(uint64_t(count)) / 4, 16));
  return (count + step - 1) / step * step;
}

Tensor FirstRows(const Tensor& x, const Tensor& count) {
  return where(IotaAlong(ShapeOf(x), 0, i64) < count, x, false);
}

// Not scatter_add, whose check of the places would be a second one.
Tensor AddToZeros(const Shape& shape, const Tensor& places, const Tensor& values) {
  const DType lane = kernels::LaneOf(DTypeOf(values));
  const Tensor sums = Apply(
      Op::kScatterAdd, {NodeOf(zeros(shape, lane)), NodeOf(places), NodeOf(Cast(values, lane))});
  return Cast(sums, DTypeOf(values));
}

// It is how many rows end at or before the entry.
Tensor RowsOf(const SparseParts& parts) {
  const Size rows = Size(ShapeOf(parts.offsets)[0]) - 1;
  const Tensor ends = SliceAxis(parts.offsets, 0, 1, rows);
  const Tensor marks = AddToZeros({parts.capacity() + 1}, ends, ones({rows.code()}, i64));
  const Tensor ended = cumsum(SliceAxis(marks, 0, 0, parts.capacity()), 0);
  // Offsets that have failed their check must not lead past the last row either.
  return FirstRows(minimum(ended, ScalarOf(graph::Max(rows - 1, 0), i64)), parts.count);
}

absl::InlinedVector<Node*, 4> StoredNodes(const Tensors& tensors) {
  absl::InlinedVector<Node*, 4> nodes;
  for (const Tensor& tensor : tensors) {
    if (const graph::SparseDetail* sparse = SparseOf(NodeOf(tensor))) {
      nodes.insert(nodes.end(), {sparse->values.get(), sparse->indices.get(), sparse->count.get()});
      if (sparse->offsets) nodes.push_back(sparse->offsets.get());
    } else if (const graph::QuantizedDetail* quantized = QuantizedOf(NodeOf(tensor))) {
      nodes.insert(nodes.end(), {quantized->numbers.get(), quantized->scales.get()});
    } else {
      nodes.push_back(NodeOf(tensor));
    }
  }
  return nodes;
}

Tensor ConvertSparse(const Tensor& x, DType dtype, DeviceIndex device) {
  const graph::Override on(graph::modes.device, device);
  SparseParts parts = PartsOf(x);
  for (Tensor* part : {&parts.values, &parts.indices, &parts.offsets, &parts.count}) {
    if (part->defined()) *part = MoveTo(*part, device);
  }
  parts.values = Cast(parts.values, dtype);
  return Assemble(x.storage(), parts, ShapeOf(x));
}

Tensor SparseStandIn(Storage storage, const Type& type,
                     const std::function<Tensor(const Type&)>& make) {
  CheckRank(storage, type.shape);
  const Shape entries = {CapacityFor(1)};
  const bool is_csr = storage == Storage::csr;
  return Assemble(
      storage,
      {.values = make({is_csr ? entries : graph::WithSize(type.shape, 0, entries[0]), type.dtype}),
       .indices = make({entries, i64}),
       .offsets = is_csr ? make({{(Size(type.shape[0]) + 1).code()}, i64}) : Tensor(),
       .count = make({{}, i64})},
      type.shape);
}

}  // namespace internal

using namespace internal;

Tensor csr(Input values, Input columns, Input offsets, const Shape& shape) {
  const Call call("csr", values);
  CheckRank(Storage::csr, shape);
  if (ShapeOf(values).rank() != 1) {
    Fail<ShapeError>("the values must have one axis, but their shape is ", ShapeOf(values));
  }
  const int64_t count = CountOfEntries(values);
  const Tensor starts = IndexList(offsets, "offsets", shape[0] + 1);
  const Tensor place = IotaAlong(ShapeOf(starts), 0, i64);
  const Tensor bad = where(place == 0, starts != 0, starts < roll(starts, 1, 0)) |
                     where(place == shape[0], starts != count, starts > count) | (starts < 0);
  const auto describe = [](int64_t offset, int64_t size) {
    return graph::Text("the offsets must rise from 0 to ", size, ", the number of values, but ",
                       offset, " is out of place");
  };
  SparseParts parts = Entries(values, columns, shape, 1);
  // Offsets that were zero only here and there would give many rows all the entries.
  parts.offsets = where(any_of(bad), 0, Checked(starts, bad, describe, count));
  const Tensor rows = RowsOf(parts);
  const Tensor entry = IotaAlong(ShapeOf(rows), 0, i64);
  const Tensor falls = (entry > 0) & (entry < count) & (rows == roll(rows, 1, 0)) &
                       (parts.indices < roll(parts.indices, 1, 0));
  parts.indices = Checked(parts.indices, falls, [](int64_t column, int64_t) {
    return graph::Text("the columns of a row must be in order, but ", column,
                       " follows a higher one");
  });
  return Assemble(Storage::csr, parts, shape);
}

Tensor row_sparse(Input values, Input rows, const Shape& shape) {
  const Call call("row_sparse", values);
  CheckRank(Storage::row_sparse, shape);
  const Shape& own = ShapeOf(values);
  if (own.rank() != shape.rank() || graph::WithSize(own, 0, shape[0]) != shape) {
    Fail<ShapeError>("values of shape ", own, " are not rows of shape ", shape);
  }
  return Assemble(Storage::row_sparse, Entries(values, rows, shape, 0), shape);
}

Tensors parts(Input sparse) {
  const Call call("parts", sparse);
  if (SparseOf(NodeOf(sparse)) == nullptr)
    Fail<ShapeError>("it needs sparse storage, but the tensor is ", sparse.tensor().storage());
  const SparseParts all = PartsOf(sparse.tensor());
  const auto count = all.count.item<int64_t>();
  Tensors result = {SliceAxis(all.values, 0, 0, count), SliceAxis(all.indices, 0, 0, count)};
  if (all.offsets.defined()) result.push_back(all.offsets);
  return result;
}

Tensor to_storage(Input x, Storage storage) {
  const Call call("to_storage", x);
  if (x.tensor().storage() == storage) return x.tensor();
  if (storage == Storage::dense) return Apply(Op::kIdentity, {NodeOf(x)});
  if (storage == Storage::quantized) return quantize(x);
  const Shape& shape = ShapeOf(x);
  CheckRank(storage, shape);
  const Tensor flags = x != 0;
  if (storage == Storage::row_sparse) {
    const Tensor used = any_of(flatten(expand_dims(flags, 1), 1), 1);
    return Assemble(storage, CompressTightly(x.tensor(), used), shape);
  }
  SparseParts parts = CompressTightly(flatten(x), flatten(flags));
  parts.indices = parts.indices % std::max<int64_t>(shape[1], 1);
  parts.offsets = pad(cumsum(sum(flags, 1), 0), {{1, 0}});
  return Assemble(storage, parts, shape);
}

}  // namespace lull
