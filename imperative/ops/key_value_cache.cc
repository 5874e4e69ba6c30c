#include <algorithm>
#include <bit>

#include "imperative/core/record.h"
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

// The room with more positions after its first `size`. It doubles when it is full.
Tensor Appended(const Tensor& room, int64_t size, const Tensor& added) {
  // The room outlives steps, which SafeMode allows only what belongs to the root.
  uint64_t& step = graph::ThisThread().step;
  const graph::Override kept(step, graph::modes.safe ? 0 : step);
  const int axis = TimeAxis(added);
  const int64_t count = ShapeOf(added)[axis];
  if (room.defined() && size + count <= ShapeOf(room)[axis]) {
    const Tensor places =
        count == 1 ? Reshape(ScalarOf(size, i64), {1}) : IotaAlong({count}, 0, i64) + size;
    return Apply(Op::kScatterAssign, {NodeOf(room), NodeOf(places), NodeOf(added)},
                 graph::Scatter{axis});
  }
  const auto capacity =
      static_cast<int64_t>(std::bit_ceil(std::max<uint64_t>(size + count, kMinCapacity)));
  Tensors parts = {
      added, zeros(graph::WithSize(ShapeOf(added), axis, capacity - size - count), DTypeOf(added))};
  if (room.defined()) parts.insert(parts.begin(), SliceAxis(room, axis, 0, size));
  return concat(parts, axis);
}

}  // namespace

KeyValueCache::Home::Home() : body(graph::tracing.body) {}

KeysAndValues KeyValueCache::append(Input keys, Input values) {
  const Call call("KeyValueCache::append", keys);
  if (graph::tracing.body > home_.body) {
    Fail<ScopeError>(
        "a body is called once, so a cache from outside it would grow only once. In a loop, keep "
        "the keys and values in a state");
  }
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
  const KeysAndValues room = {Appended(room_.keys, size_, keys.tensor()),
                              Appended(room_.values, size_, values.tensor())};
  const int64_t size = size_ + shape[-2];
  KeysAndValues all = {SliceAxis(room.keys, TimeAxis(room.keys), 0, size),
                       SliceAxis(room.values, TimeAxis(room.values), 0, size)};
  room_ = room;
  size_ = size;
  return all;
}

void KeyValueCache::truncate(int64_t size, Location location) {
  const Call call("KeyValueCache::truncate", location);
  if (size < 0 || size > size_)
    Fail<ValueError>("the size must lie in [0, ", size_, "], but is ", size);
  size_ = size;
  if (size == 0) room_ = {};
}

}  // namespace lull
