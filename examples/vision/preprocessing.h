// timm's transform for evaluation: resize, crop the centre, standardize.
#pragma once

#include <array>
#include <cstdint>

#include "lull/lull.h"

namespace examples {

enum class Interpolation : uint8_t { bilinear, bicubic };

struct Preprocessing {
  int64_t size;     // Of the square that the model sees.
  double crop_pct;  // Its share of the resized image's shorter side, in (0, 1].
  Interpolation interpolation;
  std::array<float, 3> mean, deviation;
};

// From u8 [height, width, 3] to f32 [3, size, size].
lull::Tensor preprocess(const lull::Tensor& image, const Preprocessing& options);

}  // namespace examples
