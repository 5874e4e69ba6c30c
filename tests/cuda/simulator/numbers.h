// Elements of arrays in the simulated memory.
#pragma once

#include <bit>
#include <cmath>
#include <cstddef>
#include <cstdint>

namespace lull::simulator {

enum class Type : uint8_t { kBool, kI32, kI64, kF16, kBf16, kF32, kF64 };

inline int64_t SizeOf(Type type) {
  constexpr int64_t kSizes[] = {1, 4, 8, 2, 2, 4, 8};
  return kSizes[static_cast<int>(type)];
}

// To the nearest f32 that has that many low bits clear, with ties to even.
inline float WithoutBits(float x, int dropped) {
  if (std::isnan(x)) return NAN;
  const auto bits = std::bit_cast<uint32_t>(x);
  const uint32_t mask = (1U << dropped) - 1;
  return std::bit_cast<float>((bits + mask / 2 + (bits >> dropped & 1)) & ~mask);
}
inline double AsTf32(double x) { return WithoutBits(static_cast<float>(x), 13); }

inline double Load(Type type, const void* array, int64_t i) {
  switch (type) {
    case Type::kBool: return static_cast<const uint8_t*>(array)[i] != 0 ? 1 : 0;
    case Type::kI32: return static_cast<const int32_t*>(array)[i];
    case Type::kI64: return static_cast<double>(static_cast<const int64_t*>(array)[i]);
    case Type::kF16: return static_cast<const _Float16*>(array)[i];
    case Type::kBf16:
      return std::bit_cast<float>(uint32_t{static_cast<const uint16_t*>(array)[i]} << 16);
    case Type::kF32: return static_cast<const float*>(array)[i];
    case Type::kF64: break;
  }
  return static_cast<const double*>(array)[i];
}

inline void Store(Type type, void* array, int64_t i, double x) {
  const auto single = static_cast<float>(x);
  switch (type) {
    case Type::kBool: static_cast<uint8_t*>(array)[i] = x != 0 ? 1 : 0; break;
    case Type::kI32: static_cast<int32_t*>(array)[i] = static_cast<int32_t>(x); break;
    case Type::kI64: static_cast<int64_t*>(array)[i] = static_cast<int64_t>(x); break;
    case Type::kF16: static_cast<_Float16*>(array)[i] = static_cast<_Float16>(single); break;
    case Type::kBf16:
      static_cast<uint16_t*>(array)[i] = std::bit_cast<uint32_t>(WithoutBits(single, 16)) >> 16;
      break;
    case Type::kF32: static_cast<float*>(array)[i] = single; break;
    case Type::kF64: static_cast<double*>(array)[i] = x; break;
  }
}

inline double RoundTo(Type type, double x) {
  alignas(double) std::byte element[sizeof(double)];
  Store(type, element, 0, x);
  return Load(type, element, 0);
}

// Makes a NaN of every float type, and an index far out of range.
inline void Poison(void* start, int64_t bytes) {
  auto* const at = static_cast<uint8_t*>(start);
  for (int64_t i = 0; i < bytes; ++i) at[i] = i % 2 == 0 ? 0xf7 : 0x7f;
}

}  // namespace lull::simulator
