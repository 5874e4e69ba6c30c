// Questions about products that the back ends and the planner ask.
#pragma once

#include <cstdint>

#include "kernels/ir/kernel.h"

namespace lull::kernels {

// A product's result as one dense matrix. A convolution's has a row for each pixel, or for each
// filter.
struct SumSizes {
  int64_t rows, columns;
};
SumSizes SizesOf(const Contraction& contraction);
View SumsOf(const Contraction& contraction);

// The most channels that a tile of a depthwise convolution has on the CPU.
inline constexpr int64_t kDepthwiseChannels = 512;

// Whether the cast is exact, and the CPU's products can read its operand instead.
constexpr bool IsFreeWidening(DType from, DType to) {
  return SizeOf(from) == 1 ? SizeOf(to) == 2 || SizeOf(to) == 4 : SizeOf(from) == 2 && to == f32;
}

double MultiplyAddsOf(const Contraction& contraction);

}  // namespace lull::kernels
