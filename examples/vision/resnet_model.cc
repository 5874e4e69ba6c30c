#include "examples/vision/resnet_model.h"

#include <string>

namespace examples {

using lull::Parameters;
using lull::Tensor;

ConvNorm::ConvNorm(const Parameters& of_conv, const Parameters& of_norm, int64_t in, int64_t out,
                   int size, int stride)
    : conv(of_conv, in, out, size, {.stride = stride, .padding = size / 2}, {.bias = false}),
      norm(of_norm, out) {}

Tensor ConvNorm::operator()(const Tensor& x, bool training) const {
  return norm(conv(x), training);
}

BasicBlock::BasicBlock(const Parameters& parameters, int64_t in, int64_t out, int stride)
    : first(parameters / "conv1", parameters / "bn1", in, out, 3, stride),
      second(parameters / "conv2", parameters / "bn2", out, out, 3, 1) {
  if (stride != 1 || in != out) {
    const Parameters sequence = parameters / "downsample";
    downsample.emplace(sequence / 0, sequence / 1, in, out, 1, stride);
  }
}

Tensor BasicBlock::operator()(const Tensor& x, bool training) const {
  const Tensor shortcut = downsample ? (*downsample)(x, training) : x;
  return relu(second(relu(first(x, training)), training) + shortcut);
}

ResNet18::ResNet18(int64_t classes)
    : stem(parameters / "conv1", parameters / "bn1", 3, 64, 7, 2),
      fc(parameters / "fc", 512, classes) {
  int64_t in = 64;
  for (int i = 0; i < 4; ++i) {
    const Parameters layer = parameters / ("layer" + std::to_string(i + 1));
    const int64_t out = 64 << i;
    blocks.emplace_back(layer / 0, in, out, i == 0 ? 1 : 2);
    blocks.emplace_back(layer / 1, out, out, 1);
    in = out;
  }
}

Tensor ResNet18::features(const Tensor& images, bool training) const {
  Tensor x = max_pool2d(relu(stem(images, training)), 3, {.stride = 2, .padding = 1});
  for (const BasicBlock& block : blocks) x = block(x, training);
  return flatten(adaptive_avg_pool2d(x, 1), 1);
}

Tensor ResNet18::operator()(const Tensor& images, bool training) const {
  return fc(features(images, training));
}

}  // namespace examples
