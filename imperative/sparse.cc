#include "imperative/sparse.h"

#include <bit>
#include <utility>

#include "imperative/lookup.h"

namespace lull {
namespace internal {
namespace {

// Entries past the count are zeros, at index 0.
struct Parts {
  Tensor values, indices, offsets, count;

  int64_t capacity() const { return ShapeOf(indices)[0]; }
};

Parts PartsOf(const graph::SparseDetail& detail) {
  return {Wrap(detail.values), Wrap(detail.indices), Wrap(detail.offsets), Wrap(detail.count)};
}

// Four to each doubling, so that tensors with about as many entries share their plans.
int64_t CapacityFor(int64_t count) {
  const auto step =
      static_cast<int64_t>(std::max<uint64_t>(std::bit_floor(uint64_t(count)) / 4, 16));
  return (count + step - 1) / step * step;
}

// x, with zeros in its rows from `count` on.
Tensor FirstRows(const Tensor& x, const Tensor& count) {
  const Shape& shape = ShapeOf(x);
  return where(IotaAlong(shape, 0, i64) < count, x, false);
}

// Not scatter_add, whose check of the places would be a second one.
Tensor AddToZeros(const Shape& shape, const Tensor& places, const Tensor& values) {
  const DType lane = kernels::LaneOf(DTypeOf(values));
  const Tensor sums = Apply(
      Op::kScatterAdd, {NodeOf(zeros(shape, lane)), NodeOf(places), NodeOf(Cast(values, lane))});
  return Cast(sums, DTypeOf(values));
}

// The row of each CSR entry, which is how many rows end at or before it.
Tensor RowsOf(const Parts& parts) {
  const int64_t rows = ShapeOf(parts.offsets)[0] - 1;
  const Tensor ends = SliceAxis(parts.offsets, 0, 1, rows);
  const Tensor marks = AddToZeros({parts.capacity() + 1}, ends, ones({rows}, i64));
  return FirstRows(cumsum(SliceAxis(marks, 0, 0, parts.capacity()), 0), parts.count);
}

Tensor DenseValue(Storage storage, const Parts& parts, const Shape& shape) {
  if (storage == Storage::row_sparse) return AddToZeros(shape, parts.indices, parts.values);
  const Tensor places = RowsOf(parts) * shape[1] + parts.indices;
  return Reshape(AddToZeros({graph::CountOf(shape).code()}, places, parts.values), shape);
}

Tensor Assemble(Storage storage, const Parts& parts, const Shape& shape) {
  const graph::Override stay_lazy(graph::modes.must_stay_lazy, true);
  const auto hold = [](const Tensor& part) { return Handle(Access::node(part)); };
  return Wrap(graph::RecordSparse(
      NodeOf(DenseValue(storage, parts, shape)),
      {storage, hold(parts.values), hold(parts.indices), hold(parts.offsets), hold(parts.count)}));
}

Tensor IndexList(const Input& x, const char* what, int64_t count) {
  if (!IsInteger(DTypeOf(x)) || ShapeOf(x) != Shape{count}) {
    Fail<ShapeError>("the ", what, " must be integers of shape ", Shape{count}, ", but they are ",
                     DTypeOf(x), " ", ShapeOf(x));
  }
  return Cast(x.tensor(), i64);
}

// Checks the indices along that axis, and pads both to a capacity.
Parts Entries(const Input& values, const Input& indices, const Shape& shape, int axis) {
  const int64_t count = ShapeOf(values)[0];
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

// Keeps the rows of `items` whose flag is set. The indices are their positions.
Parts Compress(const Tensor& items, const Tensor& flags) {
  const Tensor count = sum(flags);
  const Tensor positions = PositionsOf(flags, CapacityFor(count.item<int64_t>()));
  return {.values = FirstRows(TakeChecked(items, positions, 0), count),
          .indices = positions,
          .count = count};
}

void CheckRank(Storage storage, const Shape& shape) {
  graph::CheckShape(shape);
  if (storage == Storage::csr ? shape.rank() != 2 : shape.rank() == 0) {
    Fail<ShapeError>(storage, " storage needs ", storage == Storage::csr ? "two axes" : "an axis",
                     ", but the shape is ", shape);
  }
}

}  // namespace

std::vector<Node*> StoredNodes(const Tensors& tensors) {
  std::vector<Node*> nodes;
  for (const Tensor& tensor : tensors) {
    if (const graph::SparseDetail* sparse = SparseOf(NodeOf(tensor))) {
      nodes.insert(nodes.end(), {sparse->values.get(), sparse->indices.get(), sparse->count.get()});
      if (sparse->offsets) nodes.push_back(sparse->offsets.get());
    } else {
      nodes.push_back(NodeOf(tensor));
    }
  }
  return nodes;
}

Tensor MoveSparse(const Tensor& x, DeviceIndex device) {
  const graph::SparseDetail& detail = *SparseOf(NodeOf(x));
  const graph::Override on(graph::modes.device, device);
  Parts parts = PartsOf(detail);
  for (Tensor* part : {&parts.values, &parts.indices, &parts.offsets, &parts.count}) {
    if (part->defined()) *part = MoveTo(*part, device);
  }
  return Assemble(detail.storage, parts, ShapeOf(x));
}

Tensor CsrTimesDense(const Tensor& a, const Tensor& b) {
  const Parts parts = PartsOf(*SparseOf(NodeOf(a)));
  const Tensor values = Cast(parts.values, DTypeOf(b));
  // The padding is masked first, since zero times an infinity of b would be NaN.
  const Tensor rows = FirstRows(TakeChecked(b, parts.indices, 0), parts.count);
  const Tensor terms = rows * (ShapeOf(b).rank() == 2 ? expand_dims(values, 1) : values);
  return AddToZeros(graph::WithSize(ShapeOf(b), 0, ShapeOf(a)[0]), RowsOf(parts), terms);
}

}  // namespace internal

using namespace internal;

Tensor csr(Input values, Input columns, Input offsets, const Shape& shape) {
  const Call call("csr", values);
  CheckRank(Storage::csr, shape);
  if (ShapeOf(values).rank() != 1) {
    Fail<ShapeError>("the values must have one axis, but their shape is ", ShapeOf(values));
  }
  const int64_t count = ShapeOf(values)[0];
  const Tensor starts = IndexList(offsets, "offsets", shape[0] + 1);
  const Tensor place = IotaAlong(ShapeOf(starts), 0, i64);
  const Tensor bad = where(place == 0, starts != 0, starts < roll(starts, 1, 0)) |
                     where(place == shape[0], starts != count, starts > count);
  const auto describe = [](int64_t offset, int64_t size) {
    return graph::Text("the offsets must rise from 0 to ", size, ", the number of values, but ",
                       offset, " is out of place");
  };
  Parts parts = Entries(values, columns, shape, 1);
  parts.offsets = Checked(starts, bad, describe, count);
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
  const graph::SparseDetail* detail = SparseOf(NodeOf(sparse));
  if (detail == nullptr) Fail<ShapeError>("it needs sparse storage, but the tensor is dense");
  const Parts all = PartsOf(*detail);
  const auto count = all.count.item<int64_t>();
  Tensors result = {SliceAxis(all.values, 0, 0, count), SliceAxis(all.indices, 0, 0, count)};
  if (all.offsets.defined()) result.push_back(all.offsets);
  return result;
}

Tensor to_storage(Input x, Storage storage) {
  const Call call("to_storage", x);
  if (x.tensor().storage() == storage) return x.tensor();
  if (storage == Storage::dense) return Apply(Op::kIdentity, {NodeOf(x)});
  const Shape& shape = ShapeOf(x);
  CheckRank(storage, shape);
  const Tensor flags = x != 0;
  if (storage == Storage::row_sparse) {
    const Tensor used = any_of(flatten(expand_dims(flags, 1), 1), 1);
    return Assemble(storage, Compress(x.tensor(), used), shape);
  }
  Parts parts = Compress(flatten(x), flatten(flags));
  parts.indices = parts.indices % std::max<int64_t>(shape[1], 1);
  parts.offsets = pad(cumsum(sum(flags, 1), 0), {{1, 0}});
  return Assemble(storage, parts, shape);
}

}  // namespace lull
