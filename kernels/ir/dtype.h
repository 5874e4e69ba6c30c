// Facts about element types and shapes, and how elements are stored.
#pragma once

#include <array>
#include <bit>
#include <cmath>
#include <cstdint>
#include <functional>
#include <numeric>
#include <type_traits>

#include "absl/container/inlined_vector.h"
#include "lull/types.h"

namespace lull::kernels {

constexpr bool IsFloat(DType dtype) { return dtype >= f16 && dtype <= f64; }
constexpr bool IsInteger(DType dtype) { return dtype != boolean && dtype < f16; }
// No kernel has such a type. A plan takes each element as a pair of floats.
constexpr bool IsComplex(DType dtype) { return dtype >= c64; }
constexpr bool IsDifferentiable(DType dtype) { return dtype >= f16; }

// The type of a complex one's parts. Any other is itself.
constexpr DType RealOf(DType dtype) { return dtype == c64 ? f32 : dtype == c128 ? f64 : dtype; }
constexpr DType ComplexOf(DType dtype) { return RealOf(dtype) == f64 ? c128 : c64; }

// The distance from 1 to the next f32 or f64.
constexpr double EpsilonOf(DType lane) { return lane == f32 ? 0x1p-23 : 0x1p-52; }

constexpr int64_t SizeOf(DType dtype) {
  constexpr std::array<int8_t, 11> kSizes = {1, 1, 1, 4, 8, 2, 2, 4, 8, 8, 16};
  return kSizes[static_cast<size_t>(dtype)];
}

// The type of the vector lanes in which a type is computed: i32, i64, f32 or f64.
constexpr DType LaneOf(DType dtype) {
  if (SizeOf(dtype) >= 4) return dtype;
  return IsFloat(dtype) ? f32 : i32;
}

struct BFloat16 {
  BFloat16() = default;
  explicit BFloat16(float value) {
    const auto wide = std::bit_cast<uint32_t>(value);
    // Rounds to even. A NaN keeps a bit of its own, or it could turn into an infinity.
    bits = (value != value ? wide | 0x400000 : wide + 0x7fff + (wide >> 16 & 1)) >> 16;
  }
  explicit operator float() const { return std::bit_cast<float>(uint32_t{bits} << 16); }

  uint16_t bits;
};

// A float that rounds to 16 bits as the value itself would. The nearest one might lie on a tie.
inline float RoundedToOdd(double value) {
  const auto nearest = static_cast<float>(value);
  const uint32_t toward_zero =
      std::bit_cast<uint32_t>(nearest) - (std::abs(value) < std::abs(nearest) ? 1 : 0);
  return std::bit_cast<float>(toward_zero | (value != nearest ? 1 : 0));
}

// Calls visit(T{}) with the type T in which an element is stored. A boolean is a byte, 0 or 1, and
// a complex number is two of T.
template <class Visitor>
decltype(auto) VisitStored(DType dtype, Visitor&& visit) {
  switch (dtype) {
    case boolean:
    case u8: return visit(uint8_t{});
    case i8: return visit(int8_t{});
    case i32: return visit(int32_t{});
    case i64: return visit(int64_t{});
    case f16: return visit(_Float16{});
    case bf16: return visit(BFloat16{});
    case f32:
    case c64: return visit(float{});
    case f64:
    case c128: break;
  }
  return visit(double{});
}

// Calls visit(T{}) with the C++ type of a lane.
template <class Visitor>
decltype(auto) VisitLane(DType lane, Visitor&& visit) {
  if (lane == i32) return visit(int32_t{});
  if (lane == i64) return visit(int64_t{});
  if (lane == f32) return visit(float{});
  return visit(double{});
}

// LaneOf, for stored types.
template <class T>
using LaneType = std::conditional_t<sizeof(T) >= 4, T,  //
                                    std::conditional_t<sizeof(T) == 2, float, int32_t>>;

// The bytes of one element, in the low end of a word. An integer type must be able to hold it.
uint64_t ElementBits(DType dtype, double value);

constexpr int64_t DivideRoundingUp(int64_t a, int64_t b) { return (a + b - 1) / b; }
constexpr int64_t RoundUp(int64_t a, int64_t b) { return DivideRoundingUp(a, b) * b; }

// Sizes or strides, one for each axis, in elements.
using Dims = absl::InlinedVector<int64_t, 4>;

template <class Sizes>
int64_t Product(const Sizes& sizes) {
  return std::accumulate(sizes.begin(), sizes.end(), int64_t{1}, std::multiplies());
}

template <class Sizes>
Dims ToDims(const Sizes& sizes) {
  return Dims(sizes.begin(), sizes.end());
}

}  // namespace lull::kernels
