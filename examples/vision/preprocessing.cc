// timm resizes with Pillow. One step in 255 here and there moves the logits by more than 1e-3, so
// this rounds where Pillow does: the weights to 22 bits, and each pass's result to bytes.
#include "examples/vision/preprocessing.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <vector>

namespace examples {
namespace {

constexpr int fraction_bits = 22;

struct Image {
  int64_t height = 0, width = 0;
  std::vector<uint8_t> rgb;  // [height, width, 3]
};

double filter(Interpolation interpolation, double distance) {
  const double x = std::abs(distance);
  if (interpolation == Interpolation::bilinear) return std::max(0.0, 1 - x);
  if (x < 1) return (1.5 * x - 2.5) * x * x + 1;
  return x < 2 ? (((x - 5) * x + 8) * x - 4) * -0.5 : 0;
}

// The run of pixels that make up one resized pixel.
struct Taps {
  int64_t first;
  std::vector<int> weights;
};

// For the middle of an axis that is resized from one length to another. What the crop would drop is
// never computed.
std::vector<Taps> centre_taps(int64_t from, int64_t to, const Preprocessing& options) {
  const double scale = static_cast<double>(from) / to;
  const double stretch = std::max(scale, 1.0);  // A wider filter is what prevents aliasing.
  const double reach = (options.interpolation == Interpolation::bicubic ? 2 : 1) * stretch;
  const double margin = std::nearbyint((to - options.size) / 2.0);  // Halves go to even.
  std::vector<Taps> all(options.size);
  for (int64_t i = 0; i < options.size; ++i) {
    const double centre = (margin + i + 0.5) * scale;
    const int64_t first = std::max<int64_t>(std::lround(centre - reach), 0);
    const int64_t stop = std::min<int64_t>(std::lround(centre + reach), from);
    std::vector<double> weights;
    for (int64_t at = first; at < stop; ++at) {
      weights.push_back(filter(options.interpolation, (at - centre + 0.5) * (1 / stretch)));
    }
    const double total = std::accumulate(weights.begin(), weights.end(), 0.0);
    all[i].first = first;
    for (const double weight : weights) {
      all[i].weights.push_back(std::lround(weight / total * (1 << fraction_bits)));
    }
  }
  return all;
}

uint8_t blend(const uint8_t* line, int64_t stride, const Taps& taps) {
  int sum = 1 << (fraction_bits - 1);
  int64_t at = taps.first;
  for (const int weight : taps.weights) sum += weight * line[at++ * stride];
  return std::clamp(sum >> fraction_bits, 0, 255);
}

Image resample_rows(const Image& image, const std::vector<Taps>& rows) {
  Image result = {.height = std::ssize(rows), .width = image.width};
  const int64_t stride = image.width * 3;
  for (const Taps& taps : rows) {
    for (int64_t i = 0; i < stride; ++i) result.rgb.push_back(blend(&image.rgb[i], stride, taps));
  }
  return result;
}

Image resample_columns(const Image& image, const std::vector<Taps>& columns) {
  Image result = {.height = image.height, .width = std::ssize(columns)};
  for (int64_t y = 0; y < image.height; ++y) {
    const uint8_t* const row = &image.rgb[y * image.width * 3];
    for (const Taps& taps : columns) {
      for (int color = 0; color < 3; ++color) result.rgb.push_back(blend(row + color, 3, taps));
    }
  }
  return result;
}

Image resize_and_crop(const Image& image, const Preprocessing& options) {
  const int64_t old_side = std::min(image.height, image.width);
  const auto new_side = static_cast<int64_t>(options.size / options.crop_pct);
  const int64_t height = image.height * new_side / old_side;
  const int64_t width = image.width * new_side / old_side;
  const std::vector<Taps> rows = centre_taps(image.height, height, options);
  const std::vector<Taps> columns = centre_taps(image.width, width, options);
  // The order shows in the rounding, and Pillow changes it to shrink a very tall image.
  if (image.height > 100 * image.width && height < image.height) {
    return resample_columns(resample_rows(image, rows), columns);
  }
  return resample_rows(resample_columns(image, columns), rows);
}

}  // namespace

lull::Tensor preprocess(const lull::Tensor& image, const Preprocessing& options) {
  const Image whole = {image.size(0), image.size(1), image.to_vector<uint8_t>()};
  const lull::Tensor pixels =
      lull::from_data(resize_and_crop(whole, options).rgb, {options.size, options.size, 3});
  const lull::Tensor mean = lull::from_data(options.mean, {3});
  const lull::Tensor deviation = lull::from_data(options.deviation, {3});
  return transpose((pixels.to(lull::f32) / 255 - mean) / deviation, {2, 0, 1});
}

}  // namespace examples
