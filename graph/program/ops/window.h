// What convolutions and pools share.
#pragma once

#include <algorithm>

#include "graph/base/shapes.h"

namespace lull::graph {

// Both kinds of op run on images with their channels innermost.
inline Order ChannelsLast(int rank) {
  kernels::Dims axes = kRowMajor.Axes(rank);
  std::rotate(axes.begin() + 1, axes.begin() + 2, axes.end());
  return Order(axes);
}

}  // namespace lull::graph
