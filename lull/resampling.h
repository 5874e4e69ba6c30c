// Images and signals at other places than their own, with PyTorch's meanings. Only the nearest
// modes keep an integer type; the others give the default float.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "lull/tensor.h"

namespace lull {

// In `interpolate`, nearest rounds down as OpenCV does, and nearest_exact as Pillow does.
enum class Interpolation : uint8_t { nearest, nearest_exact, linear, cubic };

struct InterpolateOptions {
  // One of these two, with a number for each axis or one for all.
  std::vector<int64_t> size;
  std::vector<double> scale;
  Interpolation mode = Interpolation::nearest;
  bool align_corners = false;  // Whether the corner pixels' centers stay, rather than their edges.
  bool antialias = false;      // Widens the filter to shrink an image, as Pillow does.
};
// Resizes all axes of [batch, channels, ...] but those two.
Tensor interpolate(Input x, const InterpolateOptions& options);

struct ResampleOptions {
  Interpolation mode = Interpolation::linear;  // The nearest of two is the later.
  double widening = 1;                         // Of the filter, from 1 up.
  double cubic_slope = -0.75;                  // Keys's a.
  bool repeats_edge = true;  // If not, what lies outside is left out, and the rest weighs more.
};
// x along one axis at those positions, where element i lies at i.
Tensor resample(Input x, std::span<const double> positions, int axis, ResampleOptions options = {});

enum class GridPadding : uint8_t { zeros, border, reflection };
struct GridSampleOptions {
  Interpolation mode = Interpolation::linear;  // The nearest of two is the even one.
  GridPadding padding = GridPadding::zeros;
  bool align_corners = false;
};
// x is [batch, channels, ...], with one to three more axes. The grid is [batch, ..., axes], and
// holds points within -1 and 1, with the last axis's coordinate first. Both get gradients.
Tensor grid_sample(Input x, Input grid, GridSampleOptions options = {});
// The grid for a result of that size, such as {height, width}, from [batch, axes, axes + 1].
Tensor affine_grid(Input theta, const Shape& size, bool align_corners = false);

}  // namespace lull
