// Borrowed memory, and spans of stored values.
#include "lull/interop.h"

#include <algorithm>
#include <array>
#include <cstdint>
#include <memory>
#include <utility>

#include "imperative/core/host_data.h"
#include "imperative/core/record.h"
#include "imperative/ops/lookup.h"
#include "lull/runtime.h"

namespace lull {

using namespace internal;

namespace {

// Borrows the whole range that the elements lie in, and picks them from it.
Tensor CopyStrided(const std::byte* data, const Type& type, const Dims& strides, Deleter deleter) {
  const Shape& shape = type.shape;
  Size lowest = 0;
  Size highest = 0;
  for (int axis = 0; axis < shape.rank(); ++axis) {
    Size& end = strides[axis] < 0 ? lowest : highest;
    end = end + Size(strides[axis]) * (shape[axis] - 1);
  }
  const Shape range = {(highest - lowest + 1).code()};
  graph::CheckShape(range);
  Tensor places = ScalarOf(0 - lowest, i64);
  for (int axis = 0; axis < shape.rank(); ++axis) {
    places += IotaAlong(shape, axis, i64) * strides[axis];
  }
  const std::byte* first = data + lowest.code() * kernels::SizeOf(type.dtype);
  return TakeChecked(borrow(first, range, type.dtype, std::move(deleter)), places, 0);
}

}  // namespace

Tensor borrow(const void* data, const Shape& shape, DType dtype, Deleter deleter,
              Location location) {
  const Call call("borrow", location);
  graph::CheckShape(shape);
  const Type type{shape, dtype};
  if (data == nullptr && type.size() != 0) {
    Fail<ValueError>("the data is null, but the shape is ", shape);
  }
  if (reinterpret_cast<uintptr_t>(data) % kernels::SizeOf(kernels::RealOf(dtype)) != 0) {
    Fail<ValueError>("the address ", data, " is not aligned for ", dtype, "; from_data copies");
  }
  // Empty until nothing can throw, since a failed call leaves the memory with the caller.
  const auto accepted = std::make_shared<Deleter>();
  // A buffer may die under one of our locks, and the deleter may call lull or take a lock too.
  const auto release = [accepted] {
    if (*accepted) graph::RunOutsideCalls(std::move(*accepted));
  };
  Tensor borrowed = Wrap(graph::RecordStored(type, kernels::Buffer(data, type.bytes(), release)));
  *accepted = std::move(deleter);
  return borrowed;
}

Tensor borrow(const void* data, const Shape& shape, const std::vector<int64_t>& given, DType dtype,
              Deleter deleter, Location location) {
  const Call call("borrow", location, Device::cpu());
  graph::CheckShape(shape);
  if (std::ssize(given) != shape.rank())
    Fail<ShapeError>("shape ", shape, " needs a stride for each axis, but there are ",
                     given.size());
  const Type type{shape, dtype};
  if (type.size() == 0 || data == nullptr) return borrow(data, shape, dtype, std::move(deleter));
  const Dims strides = kernels::ToDims(given);
  if (graph::IsDense(shape, {.strides = strides}))
    return borrow(data, shape, dtype, std::move(deleter));
  Dims order = graph::kRowMajor.Axes(shape.rank());
  std::ranges::stable_sort(order, std::greater(), [&](int64_t axis) { return strides[axis]; });
  const graph::Order packed(order);
  const Shape in_memory = graph::ToShape(graph::Permute(kernels::ToDims(shape), packed));
  if (!graph::IsDense(in_memory, {.strides = graph::Permute(strides, packed)})) {
    return CopyStrided(static_cast<const std::byte*>(data), type, strides, std::move(deleter));
  }
  const Tensor stored = borrow(data, in_memory, dtype, std::move(deleter));
  return Apply(Op::kTranspose, {NodeOf(stored)}, packed.Inverse());
}

Tensor internal::borrow_from_host(const void* data, size_t count, HostType host, const Shape& shape,
                                  Deleter deleter, Location location) {
  const Call call("borrow", location);
  const DType dtype = OwnType(host);
  if (!IsStoredAs(dtype, host)) {
    Fail<ShapeError>("lull has no type for ", NameOf(host), "; from_data converts them");
  }
  return borrow(data, ShapeForCount(shape, count), dtype, std::move(deleter));
}

std::pair<std::shared_ptr<const void>, size_t> internal::share(const Input& x,
                                                               const HostType* host) {
  const Call call("as_span", x);
  const Type& type = NodeOf(x)->type;
  if (host != nullptr && !IsStoredAs(type.dtype, *host)) {
    Fail<ShapeError>("the tensor is ", type.dtype, ", not ", NameOf(*host),
                     "; convert it with to, or copy it with to_vector");
  }
  // A buffer with a second owner is never overwritten.
  const auto owner = std::make_shared<const kernels::Buffer>(ReadToHost(x.tensor()));
  return {std::shared_ptr<const void>(owner, owner->data()),
          host != nullptr ? type.size() : type.bytes()};
}

}  // namespace lull
