#include <algorithm>
#include <bit>

#include "imperative/core/record.h"
#include "imperative/ops/lookup.h"
#include "lull/attention.h"
#include "lull/convolution.h"

namespace lull {

using namespace internal;

namespace {

constexpr uint64_t kMinCapacity = 64;

int TimeAxis(const Tensor& x) { return ShapeOf(x).rank() - 2; }

void CheckLike(const Tensor& room, const Tensor& added, const char* name) {
  if (!room.defined()) return;
  const Shape expected = graph::WithSize(ShapeOf(room), TimeAxis(room), ShapeOf(added)[-2]);
  if (NodeOf(added)->type != Type{expected, DTypeOf(room)}) {
    Fail<ShapeError>("the ", name, " must be ", DTypeOf(room), " ", expected,
                     " to follow the earlier ones, but are ", DTypeOf(added), " ", ShapeOf(added));
  }
}

// The room outlives steps, which SafeMode allows only what belongs to the root.
auto InRootIfSafe() {
  uint64_t& step = graph::ThisThread().step;
  return graph::Override(step, graph::modes.safe ? 0 : step);
}

// It doubles when it is full. What is reserved gets eight sizes to each doubling.
int64_t RoomFor(int64_t needed, int64_t reserved) {
  if (needed > reserved)
    return static_cast<int64_t>(std::bit_ceil(std::max<uint64_t>(needed, kMinCapacity)));
  return kernels::RoundUp(reserved, static_cast<int64_t>(std::max(
                                        std::bit_floor<uint64_t>(reserved) / 8, kMinCapacity)));
}

void CheckInHome(uint64_t home) {
  if (graph::tracing.body <= home) return;
  Fail<ScopeError>(
      "a body is called once, so a cache from outside it would grow only once. In a loop, keep "
      "the keys and values in a state");
}

// The room with more positions after its first `size`.
Tensor Appended(const Tensor& room, int64_t size, const Tensor& added, int64_t reserved) {
  const auto kept = InRootIfSafe();
  const int axis = TimeAxis(added);
  const int64_t count = ShapeOf(added)[axis];
  if (room.defined() && size + count <= ShapeOf(room)[axis]) {
    const Tensor places =
        count == 1 ? Reshape(ScalarOf(size, i64), {1}) : IotaAlong({count}, 0, i64) + size;
    return Apply(Op::kScatterAssign, {NodeOf(room), NodeOf(places), NodeOf(added)},
                 graph::Scatter{axis});
  }
  const int64_t capacity = RoomFor(size + count, reserved);
  Tensors parts = {
      added, zeros(graph::WithSize(ShapeOf(added), axis, capacity - size - count), DTypeOf(added))};
  if (room.defined()) parts.insert(parts.begin(), SliceAxis(room, axis, 0, size));
  return concat(parts, axis);
}

}  // namespace

KeyValueCache::Home::Home() : body(graph::tracing.body) {}

KeysAndValues KeyValueCache::append(Input keys, Input values) {
  const Call call("KeyValueCache::append", keys);
  CheckInHome(home_.body);
  const Shape& shape = ShapeOf(keys);
  if (shape.rank() < 2 || ShapeOf(values).rank() < 2 || shape[-2] != ShapeOf(values)[-2] ||
      !Size(shape[-2]).known()) {
    Fail<ShapeError>(
        "keys and values must be [..., time, width] with the same known time, but their shapes "
        "are ",
        shape, " and ", ShapeOf(values));
  }
  CheckLike(room_.keys, keys.tensor(), "keys");
  CheckLike(room_.values, values.tensor(), "values");
  room_ = {Appended(room_.keys, size_, keys.tensor(), reserved_),
           Appended(room_.values, size_, values.tensor(), reserved_)};
  size_ += shape[-2];
  return read();
}

KeysAndValues KeyValueCache::read(Location location) const {
  const Call call("KeyValueCache::read", location);
  if (!room_.keys.defined()) return {};
  return {SliceAxis(room_.keys, TimeAxis(room_.keys), 0, size_),
          SliceAxis(room_.values, TimeAxis(room_.values), 0, size_)};
}

void KeyValueCache::reorder(Input rows) {
  const Call call("KeyValueCache::reorder", rows);
  CheckInHome(home_.body);
  if (!room_.keys.defined()) return;
  const Shape &keys = ShapeOf(room_.keys), &values = ShapeOf(room_.values);
  if (ShapeOf(rows).rank() != 1 || std::min(keys.rank(), values.rank()) < 3 ||
      keys[0] != values[0]) {
    Fail<ShapeError>(
        "it needs a list of rows, and keys and values with a batch, but the shapes are ",
        ShapeOf(rows), ", ", ShapeOf(read().keys), " and ", ShapeOf(read().values));
  }
  const auto kept = InRootIfSafe();
  const Tensor places = CheckedIndices(rows.tensor(), keys[0], 0);
  if (graph::tracing.trace == 0) eval(places);  // A bad row must not cost the cache.
  room_ = {TakeChecked(room_.keys, places, 0), TakeChecked(room_.values, places, 0)};
}

void KeyValueCache::reserve(int64_t size, Location location) {
  const Call call("KeyValueCache::reserve", location);
  graph::CheckShape({size});
  reserved_ = size;
}

void KeyValueCache::truncate(int64_t size, Location location) {
  const Call call("KeyValueCache::truncate", location);
  if (size < 0 || size > size_)
    Fail<ValueError>("the size must lie in [0, ", size_, "], but is ", size);
  size_ = size;
  if (size == 0) room_ = {};
}

}  // namespace lull
