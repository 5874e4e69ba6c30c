// A micro-kernel for AMX, on the same panels as AVX-512's. It has run only on the tests' model of
// the instructions.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>

#include "kernels/cpu/products/micro_kernel.h"

namespace lull::kernels::cpu {

// A register has 16 rows of 16 words. Numbers 0 to 3 hold 32 by 32 sums, 4 and 5 a's rows, and 6
// and 7 b's columns.
inline constexpr int64_t kAmxSide = 16, kAmxHeight = 2 * kAmxSide;

// Null unless the processor and the system offer AMX for that spec.
MicroKernel AmxKernel(const MicroKernelSpec& spec);

// `Amx` has the instructions, and Sum is the type of the sums.
template <class Amx, class Sum>
[[gnu::always_inline]] inline void MultiplyWithAmx(const MicroTile& tile) {
  constexpr int64_t kStride = kMaxChain + kAmxSide;
  const int64_t words = tile.segments * tile.depth, whole = words - words % kAmxSide;
  // A register is loaded from rows that lie evenly, and zeros fill it up.
  alignas(64) std::array<std::array<uint32_t, kStride>, kAmxHeight> a;
  for (int64_t row = 0; row < kAmxHeight; ++row) {
    std::fill(&a[row][row < tile.rows ? whole : 0], &a[row][whole] + kAmxSide, 0);
    for (int64_t segment = 0; row < tile.rows && segment < tile.segments; ++segment)
      std::memcpy(&a[row][segment * tile.depth],
                  tile.a[segment * tile.segment_stride / 8 + row] + tile.a_offset, 4 * tile.depth);
  }
  alignas(64) std::array<std::array<uint32_t, kAmxHeight>, kAmxSide> last{};
  alignas(64) std::array<std::array<Sum, kAmxHeight>, kAmxHeight> sums;
  Amx amx;
  for (int64_t panel = 0; panel < tile.panels; ++panel) {
    for (int64_t column = 0; column < tile.columns; column += kAmxHeight) {
      const int64_t columns = std::min(kAmxHeight, tile.columns - column);
      const std::byte* const b = tile.b + panel * tile.panel_stride + 4 * column;
      const auto multiply = [&](int64_t at, const void* from, int64_t stride) {
        amx.template Load<4>(&a[0][at], sizeof a[0]);
        amx.template Load<6>(from, stride);
        amx.template Multiply<0, 4, 6>();
        amx.template Load<5>(&a[kAmxSide][at], sizeof a[0]);
        amx.template Multiply<2, 5, 6>();
        if (columns <= kAmxSide) return;
        amx.template Load<7>(static_cast<const uint32_t*>(from) + kAmxSide, stride);
        amx.template Multiply<1, 4, 7>();
        amx.template Multiply<3, 5, 7>();
      };
      amx.ClearSums();
      for (int64_t at = 0; at < whole; at += kAmxSide)
        multiply(at, b + at * tile.b_stride, tile.b_stride);
      for (int64_t at = whole; at < words; ++at)
        std::memcpy(last[at - whole].data(), b + at * tile.b_stride, 4 * columns);
      if (whole < words) multiply(whole, last.data(), sizeof last[0]);
      amx.template Store<0>(sums[0].data(), sizeof sums[0]);
      amx.template Store<1>(&sums[0][kAmxSide], sizeof sums[0]);
      amx.template Store<2>(sums[kAmxSide].data(), sizeof sums[0]);
      amx.template Store<3>(&sums[kAmxSide][kAmxSide], sizeof sums[0]);
      for (int64_t row = 0; row < tile.rows; ++row) {
        Sum* const c =
            reinterpret_cast<Sum*>(tile.c + row * tile.c_stride) + panel * tile.columns + column;
        for (int64_t i = 0; i < columns; ++i)
          c[i] = tile.add != 0 ? c[i] + sums[row][i] : sums[row][i];
      }
    }
  }
}

}  // namespace lull::kernels::cpu
