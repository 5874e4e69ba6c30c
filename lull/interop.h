// Sharing memory with other code, with no copy. lull never writes into memory that it has borrowed,
// or that a Span or a DLPack tensor still refers to.
#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <ranges>
#include <type_traits>
#include <utility>

#include "lull/tensor.h"
#include "lull/types.h"

// From <dlpack/dlpack.h>.
struct DLManagedTensor;
struct DLManagedTensorVersioned;

namespace lull {

// Called once, when no tensor needs the memory any longer, by the thread that let go of it last.
// It may call lull, and must not throw. It may be empty.
using Deleter = std::function<void()>;

namespace internal {
Tensor borrow_from_host(const void* data, size_t count, HostType type, const Shape& shape,
                        Deleter deleter, Location location);
// A null type stands for bytes. Returns the elements and their number.
std::pair<std::shared_ptr<const void>, size_t> share(const Input& x, const HostType* type);
}  // namespace internal

// A tensor over the caller's row-major elements, which must stay unchanged until the deleter runs.
// Ops read them when they run, which may be after this tensor's handle is gone. Each call makes a
// new value, even at the same address. If it throws, the deleter is not called.
Tensor borrow(const void* data, const Shape& shape, DType dtype, Deleter deleter,
              Location = Location::current());
// The same with a stride for each axis, in elements, as a block of Eigen's or a region of OpenCV's
// has. Row-major data and its transposes are used in place; other strides cost a copy when the
// tensor is first needed.
Tensor borrow(const void* data, const Shape& shape, const std::vector<int64_t>& strides,
              DType dtype, Deleter deleter, Location = Location::current());
// For a vector, array or span of bool, uint8_t, int8_t, int32_t, int64_t, float, double or
// std::complex.
template <std::ranges::contiguous_range R>
  requires std::ranges::borrowed_range<R>
Tensor borrow(R&& data, const Shape& shape, Deleter deleter,
              Location location = Location::current()) {
  return internal::borrow_from_host(std::ranges::data(data), std::ranges::size(data),
                                    internal::host_type<std::ranges::range_value_t<R>>, shape,
                                    std::move(deleter), location);
}

// Read-only elements, which it keeps alive and unchanged. It converts to std::span<const T>.
template <class T>
class Span {
 public:
  Span() = default;
  Span(std::shared_ptr<const T> data, size_t size) : data_(std::move(data)), size_(size) {}

  const T* data() const { return data_.get(); }
  size_t size() const { return data_ != nullptr ? size_ : 0; }
  bool empty() const { return size() == 0; }
  const T* begin() const { return data(); }
  const T* end() const { return data() + size(); }
  const T& operator[](size_t index) const { return data()[index]; }

 private:
  std::shared_ptr<const T> data_;
  size_t size_ = 0;
};

// Reads x, and gives its stored elements in row-major order. T must be x's own type, or std::byte
// for any type.
template <class T = float>
  requires AnyNumber<T> || std::same_as<T, std::byte>
Span<T> as_span(Input x) {
  const internal::HostType* type = nullptr;
  if constexpr (AnyNumber<T>) type = &internal::host_type<T>;
  auto [data, size] = internal::share(x, type);
  return {std::static_pointer_cast<const T>(std::move(data)), size};
}

// Reads x, and gives a row-major tensor that is flagged read-only. Its receiver calls its deleter.
[[nodiscard]] DLManagedTensorVersioned* to_dlpack(Input x);
// For receivers older than DLPack 1.0. It cannot carry the flag, but must not be written either.
[[nodiscard]] DLManagedTensor* to_legacy_dlpack(Input x);

// Borrows a tensor in host memory, and calls its deleter as borrow does. If it
// throws, the caller still owns the tensor, unless that is of another major version of DLPack.
Tensor from_dlpack(DLManagedTensorVersioned* managed, Location = Location::current());
Tensor from_dlpack(DLManagedTensor* managed, Location = Location::current());

}  // namespace lull
