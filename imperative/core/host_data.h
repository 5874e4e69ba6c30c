// Converting between C++ numbers and stored elements, without losing a whole part silently.
#pragma once

#include <algorithm>
#include <array>
#include <concepts>
#include <cstddef>
#include <cstring>
#include <limits>
#include <string>
#include <utility>

#include "imperative/core/record.h"
#include "kernels/host_copy.h"

namespace lull::internal {

// Calls visit(T{}) with the C++ type that is described, or that of its parts.
template <class Visitor>
void VisitHost(HostType type, Visitor&& visit) {
  const auto by_size = [&]<class... Ts>(Ts... samples) {
    ((sizeof(Ts) == type.bytes ? visit(samples) : void()), ...);
  };
  switch (type.kind) {
    case HostType::boolean: return visit(bool{});
    case HostType::signed_integer: return by_size(int8_t{}, int16_t{}, int32_t{}, int64_t{});
    case HostType::unsigned_integer: return by_size(uint8_t{}, uint16_t{}, uint32_t{}, uint64_t{});
    case HostType::floating: return by_size(0.0F, 0.0, 0.0L);
    case HostType::complex: type.bytes /= 2; return by_size(0.0F, 0.0, 0.0L);
  }
}

// lull's type for a host type, or else one that holds its values.
inline DType OwnType(HostType type) {
  if (type.kind == HostType::boolean) return boolean;
  if (type.kind == HostType::floating) return type.bytes == 4 ? f32 : f64;
  if (type.kind == HostType::complex) return type.bytes == 8 ? c64 : c128;
  const bool is_signed = type.kind == HostType::signed_integer;
  if (type.bytes == 1) return is_signed ? i8 : u8;
  return type.bytes < 4 || (type.bytes == 4 && is_signed) ? i32 : i64;
}

inline bool IsStoredAs(DType dtype, HostType host) {
  const HostType::Kind kind = dtype == boolean   ? HostType::boolean
                              : dtype == u8      ? HostType::unsigned_integer
                              : IsFloat(dtype)   ? HostType::floating
                              : IsComplex(dtype) ? HostType::complex
                                                 : HostType::signed_integer;
  return host.kind == kind && host.bytes == kernels::SizeOf(dtype);
}

inline std::string NameOf(HostType host) {
  constexpr std::array kKinds = {"booleans", "signed integers", "unsigned integers", "floats",
                                 "complex numbers"};
  return graph::Text(8 * host.bytes, "-bit ", kKinds.at(host.kind));
}

// The shape for so many elements. One size may be -1.
inline Shape ShapeForCount(const Shape& shape, size_t count) {
  Dims dims = kernels::ToDims(shape);
  const auto inferred = std::ranges::find(dims, -1);
  if (inferred != dims.end()) *inferred = 1;
  graph::CheckShape(graph::ToShape(dims));
  const int64_t stated = kernels::Product(dims);
  if (inferred == dims.end() && std::cmp_not_equal(count, stated))
    Fail<ShapeError>("shape ", shape, " has ", stated, " elements, but the data has ", count);
  if (inferred == dims.end()) return shape;
  if (stated == 0 || count % stated != 0)
    Fail<ShapeError>("the data has ", count, " elements, which do not make shape ", shape);
  *inferred = static_cast<int64_t>(count) / stated;
  return graph::ToShape(dims);
}

template <class To, class From>
bool CanHold(From value) {
  if constexpr (!Integer<To>) {
    return true;
  } else if constexpr (std::integral<From>) {
    return std::in_range<To>(+value);
  } else {
    const auto wide = static_cast<long double>(value);
    return wide > std::numeric_limits<To>::lowest() - 1.0L &&
           wide < std::numeric_limits<To>::max() + 1.0L;
  }
}

// 16-bit floats pass through f32.
template <class T>
using Computed = std::conditional_t<Number<T>, T, float>;

template <class From, class To>
void ConvertInOrder(const From* in, size_t count, To* out) {
  for (size_t i = 0; i < count; ++i) {
    const auto value = static_cast<Computed<From>>(in[i]);
    if (!CanHold<To>(value)) {
      Fail<ValueError>("the value ", +value, " does not fit in ",
                       std::is_signed_v<To> ? "a signed" : "an unsigned", " integer of ",
                       8 * sizeof(To), " bits");
    }
    auto lane = static_cast<Computed<To>>(value);
    if constexpr (!Number<To> && !std::same_as<Computed<From>, float>)
      lane = kernels::RoundedToOdd(static_cast<double>(value));
    const auto element = static_cast<To>(lane);
    // The caller's type may be another of the same size, such as long long for long.
    std::memcpy(out + i, &element, sizeof element);
  }
}

template <class From, class To>
void ConvertElements(const From* in, size_t count, To* out) {
  // An error is about the first value that does not fit.
  if (count <= 1 || (Integer<To> && !std::same_as<From, To>)) return ConvertInOrder(in, count, out);
  kernels::ForEachPart(static_cast<int64_t>(count * sizeof(To)), [=](int64_t first, int64_t bytes) {
    const size_t at = first / sizeof(To);
    if constexpr (std::same_as<From, To>) {
      std::memcpy(static_cast<void*>(&out[at]), &in[at], bytes);
    } else {
      ConvertInOrder(&in[at], bytes / sizeof(To), &out[at]);
    }
  });
}

template <class From>
void StoreElements(const From* in, size_t count, DType dtype, void* out) {
  if (dtype == boolean) return ConvertElements(in, count, static_cast<bool*>(out));
  kernels::VisitStored(dtype,
                       [&]<class To>(To) { ConvertElements(in, count, static_cast<To*>(out)); });
}

}  // namespace lull::internal
