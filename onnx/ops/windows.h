// The attributes that convolutions and pools share.
#pragma once

#include "onnx/ops/ops.h"

namespace lull::onnx::detail {

// One axis's.
struct Slide {
  int64_t reach() const { return (size - 1) * dilation + 1; }

  int64_t size, stride, dilation, before, after;
};
using Slides = std::vector<Slide>;

struct Windows {
  enum AutoPad : uint8_t { kStated, kSameUpper, kSameLower, kValid };

  explicit Windows(Builder& node);
  // For the axes of x after its first two, with the padding that auto_pad gives a convolution.
  Slides Over(const Value& x, const Ints& sizes) const;
  // Divides padding between the two ends.
  void Share(Slide& slide, int64_t total) const;

  Ints kernel, strides, dilations, pads;
  AutoPad auto_pad;
};

// From one to five numbers.
PerAxis Each(const Ints& numbers);
// One field of each.
PerAxis Each(const Slides& slides, int64_t Slide::*field);
// As stated, or else the default for each of so many axes.
Ints OrAll(const Ints& stated, size_t axes, int64_t otherwise, const char* what);

// What Conv does with x, its weight and any bias.
using Convolution = std::function<Tensor(const Tensor&, const Tensor&, const Tensor&)>;
Convolution ConvolutionOf(Builder& node);

}  // namespace lull::onnx::detail
