// The colours of series, of values and of shrunken images.
#pragma once

#include <cstddef>

#include "media/plots/drawing.h"

namespace lull::media {

Color ColorOfSeries(size_t index);
// From dark for 0 to bright for 1, and white for NaN.
Color ColorOfShare(double share);
// Each new pixel is the mean of those that it covers, or else the one that it lies in.
Pixels Resized(const Pixels& rgb, int64_t height, int64_t width);

}  // namespace lull::media
