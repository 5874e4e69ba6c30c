// ResNet-18, with the names of timm and torchvision.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "lull/lull.h"

namespace examples {

// A convolution that keeps the image's size but for its stride, and then batch normalization.
struct ConvNorm {
  ConvNorm(const lull::Parameters& of_conv, const lull::Parameters& of_norm, int64_t in,
           int64_t out, int size, int stride);
  lull::Tensor operator()(const lull::Tensor& x, bool training) const;

  lull::nn::Conv2d conv;
  lull::nn::BatchNorm norm;
};

struct BasicBlock {
  BasicBlock(const lull::Parameters& parameters, int64_t in, int64_t out, int stride);
  lull::Tensor operator()(const lull::Tensor& x, bool training) const;

  ConvNorm first, second;
  std::optional<ConvNorm> downsample;  // For the shortcut, if the shape changes.
};

struct ResNet18 {
  explicit ResNet18(int64_t classes);
  // From [batch, 3, height, width] to [batch, 512], and on to [batch, classes].
  lull::Tensor features(const lull::Tensor& images, bool training) const;
  lull::Tensor operator()(const lull::Tensor& images, bool training) const;

  lull::Parameters parameters;
  ConvNorm stem;
  std::vector<BasicBlock> blocks;
  lull::nn::Linear fc;
};

}  // namespace examples
