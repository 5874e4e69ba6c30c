#include "bench/gpu_resnet.h"

#include <cmath>
#include <optional>
#include <string>

#include "bench/inputs.h"
#include "lull/lull.h"

namespace bench {
namespace {

using lull::Tensor;

// A convolution and its batch norm.
struct Layer {
  Tensor operator()(const Tensor& x) const {
    return norm(conv2d(x, weight, {}, {.stride = stride, .padding = weight.shape()[2] / 2}), true);
  }

  lull::Variable weight;
  lull::nn::BatchNorm norm;
  int64_t stride;
};

struct Bottleneck {
  Layer narrow, middle, wide;
  std::optional<Layer> shortcut;
};

}  // namespace

Workload resnet(const ResNetSize& size) {
  constexpr int batches = 64, classes = 1000;
  DataStream stream;
  const lull::Parameters norms;
  lull::Variables variables;
  const auto layer = [&](int64_t in, int64_t out, int64_t window, int64_t stride, double gain) {
    const double deviation = std::sqrt(2 / static_cast<double>(in * window * window));
    Layer made{lull::Variable(uniform(stream, {out, in, window, window}, deviation)),
               lull::nn::BatchNorm(norms / std::to_string(variables.size()), out), stride};
    made.norm.weight.assign(lull::full({out}, gain));
    variables.insert(variables.end(), {made.weight, made.norm.weight, made.norm.bias});
    return made;
  };
  const Layer stem = layer(3, size.width, 7, 2, 1);
  std::vector<Bottleneck> blocks;
  int64_t channels = size.width;
  for (size_t stage = 0; stage < size.depths.size(); ++stage) {
    for (int block = 0; block < size.depths[stage]; ++block) {
      const int64_t inner = size.width << stage, stride = stage > 0 && block == 0 ? 2 : 1;
      blocks.push_back({layer(channels, inner, 1, 1, 1), layer(inner, inner, 3, stride, 1),
                        layer(inner, 4 * inner, 1, 1, 0.1)});
      if (block == 0) blocks.back().shortcut = layer(channels, 4 * inner, 1, stride, 1);
      channels = 4 * inner;
    }
  }
  const lull::Variable head = variables.emplace_back(uniform(stream, {classes, channels}, 0.01));
  const Tensor images = uniform(stream, {size.batch, 3, size.side, size.side});
  const Tensor labels = integers(stream, {batches, size.batch}, classes);
  eval(lull::Tensors(variables.begin(), variables.end()));

  const auto loss_at = [=](int i) {
    const lull::Autocast mixed(lull::bf16);
    Tensor x = max_pool2d(relu(stem(images)), 3, {.stride = 2, .padding = 1});
    for (const auto& [narrow, middle, wide, shortcut] : blocks)
      x = relu(wide(relu(middle(relu(narrow(x))))) + (shortcut ? (*shortcut)(x) : x));
    return cross_entropy(linear(mean(x, {2, 3}), head), labels[i % batches]);
  };
  return {
      .step =
          [=, sgd = lull::optim::Sgd(variables, {.momentum = 0.9})](int i) mutable {
            const lull::Step step;
            const Tensor loss = loss_at(i);
            sgd.minimize(loss);
            return loss.item<float>();
          },
      // Rounding flips many relus, so earlier layers' gradients show only in the losses.
      .evidence = [=] { return sampled({gradient(loss_at(0), head)}); },
  };
}

}  // namespace bench
