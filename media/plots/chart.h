// What a figure shows, in the units of its data.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "lull/interop.h"
#include "lull/plot.h"
#include "media/files/pixels.h"

namespace lull {
namespace media {

struct Series {
  enum class Kind : uint8_t { kLine, kDots, kBars } kind;
  Span<double> x, y;  // The x of bars are their edges, so there is one more.
  std::string label;
};

// Pixel (y, x) lies at those coordinates.
struct Raster {
  Pixels pixels;                                   // RGB.
  std::optional<std::pair<double, double>> range;  // Of the scale of colours, if it has one.
};

}  // namespace media

struct internal::Chart {
  PlotOptions options;
  std::shared_ptr<const media::Raster> raster;  // Under the series.
  std::vector<media::Series> series;

  Figure AsFigure() && { return Figure(std::make_shared<const Chart>(std::move(*this))); }
};

}  // namespace lull
