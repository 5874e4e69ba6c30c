// Random draws. An element depends on its index alone, so threads change no value.
#include "kernels/cpu/ops/random.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>
#include <numbers>
#include <utility>

#include "kernels/cpu/bind.h"
#include "kernels/cpu/ops/philox_blocks.h"
#include "kernels/cpu/ranges.h"
#include "kernels/ir/philox.h"

namespace lull::kernels::cpu {
namespace {

std::array<float, 4> UniformFloats(const PhiloxBlock& block) {
  const auto unit = [](uint32_t bits) {
    return static_cast<float>(static_cast<int32_t>(bits >> 8)) * 0x1p-24F;
  };
  return {unit(block[0]), unit(block[1]), unit(block[2]), unit(block[3])};
}

std::array<double, 2> UniformDoubles(const PhiloxBlock& block) {
  const auto unit = [](uint64_t bits) { return static_cast<double>(bits >> 11) * 0x1p-53; };
  const auto [first, second] = std::bit_cast<std::array<uint64_t, 2>>(block);
  return {unit(first), unit(second)};
}

// Box and Muller's transform.
template <auto kUniform>
auto Normals(const PhiloxBlock& block) {
  auto values = kUniform(block);
  using T = decltype(values)::value_type;
  for (size_t i = 0; i < values.size(); i += 2) {
    const T radius = std::sqrt(-2 * std::log(1 - values[i]));
    const T angle = 2 * std::numbers::pi_v<T> * values[i + 1];
    values[i] = radius * std::cos(angle);
    values[i + 1] = radius * std::sin(angle);
  }
  return values;
}

PhiloxBlock BlockAt(const RandomKernel& kernel, const Frame& frame, int64_t index) {
  return Philox(*Elements<uint64_t>(kernel.seed, frame), kernel.first + index,
                frame.arguments[kernel.draw_argument]);
}

// Elements [first, first + count) of a draw.
template <auto kTransform>
void Fill(uint64_t seed, uint64_t draw, int64_t first, int64_t count, std::byte* out) {
  using Values = decltype(kTransform({}));
  constexpr int64_t kPerBlock = std::tuple_size_v<Values>;
  constexpr int64_t kBytes = sizeof(Values) / kPerBlock;
  constexpr int64_t kRunBlocks = std::tuple_size_v<PhiloxRun>;
  for (int64_t at = -(first % kPerBlock); at < count; at += kRunBlocks * kPerBlock) {
    const PhiloxRun blocks = PhiloxBlocks(seed, (first + at) / kPerBlock, draw);
    const int64_t end = std::min(count - at, kRunBlocks * kPerBlock);
    std::array<Values, kRunBlocks> values;
    for (int64_t i = 0; i < DivideRoundingUp(end, kPerBlock); ++i)
      values[i] = kTransform(blocks[i]);
    const int64_t skipped = std::max<int64_t>(-at, 0);
    std::memcpy(out + (at + skipped) * kBytes,
                reinterpret_cast<const std::byte*>(&values) + skipped * kBytes,
                (end - skipped) * kBytes);
  }
}

template <auto kTransform>
Executable Draw(const RandomKernel& kernel, double ns_per_element) {
  const auto body = [kernel](const Frame& frame, int64_t begin, int64_t end) {
    Fill<kTransform>(*Elements<uint64_t>(kernel.seed, frame), frame.arguments[kernel.draw_argument],
                     kernel.first + begin, end - begin,
                     kernel.out.In(frame) + begin * SizeOf(kernel.dtype));
  };
  return OverRanges(kernel.count, ns_per_element, body);
}

// With 128 random bits, a remainder's bias is far too small to see.
int64_t Below(int64_t limit, const PhiloxBlock& block) {
  return static_cast<int64_t>(std::bit_cast<__uint128_t>(block) % static_cast<uint64_t>(limit));
}

Executable DrawIntegers(const RandomKernel& kernel) {
  return OverRanges(kernel.count, 20, [kernel](const Frame& frame, int64_t begin, int64_t end) {
    const int64_t limit = *Elements<int64_t>(kernel.limit, frame);
    auto* out = Elements<int64_t>(kernel.out, frame);
    for (int64_t i = begin; i < end; ++i) out[i] = Below(limit, BlockAt(kernel, frame, i));
  });
}

// Fisher and Yates's shuffle.
Executable Permute(const RandomKernel& kernel) {
  const auto run = [kernel](const Frame& frame, std::byte*) {
    auto* out = Elements<int64_t>(kernel.out, frame);
    for (int64_t i = 0; i < kernel.count; ++i) {
      out[i] = i;
      std::swap(out[i], out[Below(i + 1, BlockAt(kernel, frame, i))]);
    }
  };
  return {run, 15 * static_cast<double>(kernel.count)};
}

}  // namespace

void FillUniform(uint64_t seed, uint64_t draw, int64_t first, int64_t count, std::byte* out) {
  Fill<UniformFloats>(seed, draw, first, count, out);
}

Executable BindKernel(const RandomKernel& kernel) {
  const bool single = kernel.dtype == f32;
  switch (kernel.distribution) {
    case Distribution::kUniform:
      return single ? Draw<UniformFloats>(kernel, 0.8) : Draw<UniformDoubles>(kernel, 2);
    case Distribution::kNormal:
      return single ? Draw<Normals<UniformFloats>>(kernel, 12)
                    : Draw<Normals<UniformDoubles>>(kernel, 25);
    case Distribution::kInteger: return DrawIntegers(kernel);
    case Distribution::kPermutation: break;
  }
  return Permute(kernel);
}

}  // namespace lull::kernels::cpu
