// What convolutions and pools share.
#pragma once

#include "graph/program/value.h"
#include "kernels/ir/kernel.h"

namespace lull::graph {

// The way of y's window from images of one shape to those of the other.
inline kernels::Sweep SweepOf(Value y, const Shape& input, const Shape& output) {
  const auto [down, across] = y.Attr<Window>();
  return {{down, input[2], output[2]}, {across, input[3], output[3]}};
}

// Both kinds of op run on images with their channels innermost.
inline constexpr Order kChannelsLast(std::array<int64_t, 4>{0, 2, 3, 1});

}  // namespace lull::graph
