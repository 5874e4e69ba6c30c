// The attribute of convolutions and pools.
#pragma once

#include <array>
#include <cstdint>

#include "kernels/kernel.h"
#include "lull/types.h"

namespace lull::graph {

// Down the rows, and along the columns. A convolution leaves the sizes to its weights.
using Window = std::array<kernels::Slide, 2>;

// Its eight numbers do not fit in an attribute, so that is the number of an entry in a table.
int64_t PackWindow(const Window& window);
// The window's way from images of one shape to those of the other.
kernels::Sweep SweepOf(int64_t attribute, const Shape& input, const Shape& output);

// Both kinds of op run on images with their channels innermost.
inline constexpr auto kChannelsLast = static_cast<int64_t>(0xfedcba9876541320);

}  // namespace lull::graph
