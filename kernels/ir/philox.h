// Philox4x32-10, from Salmon et al., "Parallel random numbers: as easy as 1, 2, 3" (SC 2011).
#pragma once

#include <array>
#include <cstdint>

namespace lull::kernels {

using PhiloxBlock = std::array<uint32_t, 4>;

inline constexpr uint32_t kPhiloxRounds = 10;
inline constexpr std::array<uint32_t, 2> kPhiloxFactors = {0xd2511f53, 0xcd9e8d57};
inline constexpr std::array<uint32_t, 2> kPhiloxKeySteps = {0x9e3779b9, 0xbb67ae85};

constexpr PhiloxBlock Philox(uint64_t key, uint64_t counter_low, uint64_t counter_high) {
  const auto low = [](uint64_t word) { return static_cast<uint32_t>(word); };
  const auto high = [](uint64_t word) { return static_cast<uint32_t>(word >> 32); };
  PhiloxBlock block = {low(counter_low), high(counter_low), low(counter_high), high(counter_high)};
  for (uint32_t round = 0; round < kPhiloxRounds; ++round) {
    const uint64_t first = uint64_t{kPhiloxFactors[0]} * block[0];
    const uint64_t second = uint64_t{kPhiloxFactors[1]} * block[2];
    block = {high(second) ^ block[1] ^ (low(key) + round * kPhiloxKeySteps[0]), low(second),
             high(first) ^ block[3] ^ (high(key) + round * kPhiloxKeySteps[1]), low(first)};
  }
  return block;
}

}  // namespace lull::kernels
