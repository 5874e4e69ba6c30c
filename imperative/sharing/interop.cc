// Borrowed memory, and spans of stored values.
#include "lull/interop.h"

#include <array>
#include <cstdint>
#include <memory>
#include <utility>

#include "imperative/core/host_data.h"
#include "imperative/core/record.h"
#include "lull/runtime.h"

namespace lull {

using namespace internal;

Tensor borrow(const void* data, const Shape& shape, DType dtype, Deleter deleter,
              Location location) {
  const Call call("borrow", location);
  graph::CheckShape(shape);
  const Type type{shape, dtype};
  if (data == nullptr && type.size() != 0) {
    Fail<ValueError>("the data is null, but the shape is ", shape);
  }
  if (reinterpret_cast<uintptr_t>(data) % kernels::SizeOf(dtype) != 0) {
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

Tensor internal::borrow_from_host(const void* data, size_t count, HostType host, const Shape& shape,
                                  Deleter deleter, Location location) {
  const Call call("borrow", location);
  const DType dtype = OwnType(host);
  if (!IsStoredAs(dtype, host)) {
    Fail<ShapeError>("lull has no type for ", NameOf(host), "; from_data converts them");
  }
  CheckCount(shape, count);
  return borrow(data, shape, dtype, std::move(deleter));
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
