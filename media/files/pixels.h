// Images on the host, and their encodings.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "lull/tensor.h"

namespace lull::media {

struct Pixels {
  uint8_t* at(int64_t y, int64_t x) { return &bytes[(y * width + x) * channels * depth]; }
  const uint8_t* at(int64_t y, int64_t x) const {
    return &bytes[(y * width + x) * channels * depth];
  }

  int64_t height = 0, width = 0;
  int channels = 3;  // Grey, RGB or RGBA.
  int depth = 1;     // Bytes in a sample, the most significant first. Only DecodePng gives 2.
  std::vector<uint8_t> bytes;
};

// Black. Refuses a size that only a header's claim would have.
Pixels Blank(int64_t height, int64_t width, int channels, int depth = 1);
// Of what save_image takes. Errors name the caller.
Pixels PixelsOf(const char* caller, const Tensor& image);

Pixels DecodePng(std::string_view file, int channels, bool keeps_depth);
std::string EncodePng(const Pixels& pixels);

Pixels DecodeJpeg(std::string_view file, int channels);
std::string EncodeJpeg(const Pixels& pixels, int quality);
// EXIF's number, from 1 for upright to 8.
int OrientationOfJpeg(std::string_view file);

}  // namespace lull::media
