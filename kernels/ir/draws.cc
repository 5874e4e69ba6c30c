#include "kernels/ir/draws.h"

#include <array>
#include <numbers>

#include "kernels/ir/formulas.h"
#include "kernels/ir/philox.h"
#include "kernels/ir/transcendentals.h"

namespace lull::kernels {

std::vector<Vector> UniformBlock(Vector seed, Vector draw, uint64_t block, DType dtype) {
  // Each word is the low half of a lane.
  const auto low = [](Vector x) { return x & UINT32_MAX; };
  std::array words = {seed.Bits(block), seed.Bits(block >> 32), draw, draw >> 32};
  const Vector seed_high = seed >> 32;
  for (uint64_t round = 0; round < kPhiloxRounds; ++round) {
    const Vector left = low(words[0]) * kPhiloxFactors[0],
                 right = low(words[2]) * kPhiloxFactors[1];
    words = {(right >> 32) ^ (words[1] ^ (seed + seed.Bits(round * kPhiloxKeySteps[0]))), right,
             (left >> 32) ^ (words[3] ^ (seed_high + seed.Bits(round * kPhiloxKeySteps[1]))), left};
  }
  std::vector<Vector> values;
  for (size_t i = 0; i < words.size(); i += dtype == f32 ? 1 : 2) {
    values.push_back(dtype == f32 ? Convert(Convert(low(words[i]) >> 8, i32), f32) * 0x1p-24
                                  : SmallToF64(low(words[i + 1])) * 0x1p-32 +
                                        SmallToF64(low(words[i]) >> 11) * 0x1p-53);
  }
  return values;
}

std::pair<Vector, Vector> NormalPair(Vector first, Vector second) {
  const Vector radius = Apply(Opcode::kSqrt, -2 * Log(1 - first));
  const auto [sine, cosine] = SinAndCos(2 * std::numbers::pi * second);
  return {radius * cosine, radius * sine};
}

}  // namespace lull::kernels
