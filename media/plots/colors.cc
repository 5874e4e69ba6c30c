#include "media/plots/colors.h"

#include <algorithm>
#include <cmath>

namespace lull::media {

Color ColorOfSeries(size_t index) {
  // Okabe and Ito's, which the colour-blind can tell apart.
  constexpr std::array<Color, 6> kColors = {
      {{0, 114, 178}, {213, 94, 0}, {0, 158, 115}, {204, 121, 167}, {230, 159, 0}, {86, 180, 233}}};
  return kColors[index % kColors.size()];
}

Color ColorOfShare(double share) {
  // Five points of viridis.
  constexpr std::array<Color, 5> kStops = {
      {{68, 1, 84}, {59, 82, 139}, {33, 145, 140}, {94, 201, 98}, {253, 231, 37}}};
  if (!std::isfinite(share)) return {255, 255, 255};
  const double place = std::clamp(share, 0.0, 1.0) * (kStops.size() - 1);
  const size_t stop = std::min(static_cast<size_t>(place), kStops.size() - 2);
  const double past = place - static_cast<double>(stop);
  Color color{};
  for (size_t i = 0; i < color.size(); ++i)
    color[i] =
        static_cast<uint8_t>(kStops[stop][i] + past * (kStops[stop + 1][i] - kStops[stop][i]));
  return color;
}

Pixels Resized(const Pixels& rgb, int64_t height, int64_t width) {
  const auto covered = [](int64_t at, int64_t from, int64_t to) {
    const int64_t first = from < to ? (2 * at + 1) * from / (2 * to) : at * from / to;
    return std::pair(first, from < to ? first + 1 : (at + 1) * from / to);
  };
  Pixels resized = Blank(height, width, 3);
  for (int64_t y = 0; y < height; ++y) {
    const auto [top, bottom] = covered(y, rgb.height, height);
    for (int64_t x = 0; x < width; ++x) {
      const auto [left, right] = covered(x, rgb.width, width);
      std::array<int64_t, 3> sums{};
      for (int64_t row = top; row < bottom; ++row) {
        for (int64_t column = left; column < right; ++column) {
          for (int i = 0; i < 3; ++i) sums[i] += rgb.at(row, column)[i];
        }
      }
      for (int i = 0; i < 3; ++i) resized.at(y, x)[i] = sums[i] / ((bottom - top) * (right - left));
    }
  }
  return resized;
}

}  // namespace lull::media
