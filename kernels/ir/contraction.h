// Questions about products that the back ends and the planner ask.
#pragma once

#include <cstdint>
#include <span>

#include "kernels/ir/kernel.h"

namespace lull::kernels {

// The elements of a window, the places that it takes in one image, and that image's pixels.
int64_t TapsOf(std::span<const SweepAxis> axes);
int64_t PlacesOf(std::span<const SweepAxis> axes);
int64_t PixelsOf(std::span<const SweepAxis> axes);

// A product's result as one dense matrix. A convolution's has a row for each pixel, or for each
// filter.
struct SumSizes {
  int64_t rows, columns;
};
SumSizes SizesOf(const Contraction& contraction);
View SumsOf(const Contraction& contraction);

// The most channels that a tile of a depthwise convolution has on the CPU.
inline constexpr int64_t kDepthwiseChannels = 512;

double MultiplyAddsOf(const Contraction& contraction);

}  // namespace lull::kernels
