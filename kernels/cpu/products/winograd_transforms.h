// The transforms of Winograd's F(2x2, 3x3), a vector of channels at a time. Each of the 16 points
// has an array of its own, and those lie `point_stride` floats apart. Their rows are whole vectors.
#pragma once

#include <array>
#include <cstdint>

namespace lull::kernels::cpu {

struct WinogradTransforms {
  // From 4 by 4 pixels, starting at that channel.
  void (*pixels)(const std::array<const float*, 16>& from, int64_t channels, float* to,
                 int64_t point_stride);
  // From 3 by 3 rows of weights for each of some channels, which lie `from_stride` apart.
  void (*weights)(const std::array<const float*, 9>& from, int64_t from_stride, int64_t channels,
                  int64_t columns, float* to, int64_t to_stride, int64_t point_stride);
  // To 2 by 2 pixels, of which those that are null are left out. Returns whether all were finite.
  bool (*sums)(const float* from, int64_t point_stride, int64_t columns,
               const std::array<float*, 4>& to);
};
WinogradTransforms TransformsForWinograd();

}  // namespace lull::kernels::cpu
