// Times an image model on one new batch after another. bench/peers/vision.py writes its weights and
// its first images, and is the peers' side.
//
// Usage: vision resnet18|resnet50|mobilenetv2 BATCH f32|bf16 FOLDER [--profile]
#include <array>
#include <exception>
#include <functional>
#include <iostream>
#include <stdexcept>
#include <string>
#include <vector>

#include "bench/report.h"
#include "lull/lull.h"

namespace {

using namespace lull;
using Layer = std::function<Tensor(const Tensor&)>;

// Layers are numbered in the order of torchvision's.
class Builder {
 public:
  const Parameters& parameters() const { return parameters_; }

  Layer ResNet(bool deep) {
    std::vector<Layer> layers = {[stem = ConvNorm(3, 64, 7, 2)](const Tensor& x) {
      return max_pool2d(relu(stem(x)), 3, {.stride = 2, .padding = 1});
    }};
    int in = 64;
    for (int stage = 0; stage < 4; ++stage) {
      for (int i = 0; i < (deep ? std::array{3, 4, 6, 3}[stage] : 2); ++i) {
        const int middle = 64 << stage, out = deep ? 4 * middle : middle,
                  stride = i == 0 && stage > 0 ? 2 : 1;
        const std::vector<Layer> path =
            deep ? std::vector{ConvNorm(in, middle, 1, 1), ConvNorm(middle, middle, 3, stride),
                               ConvNorm(middle, out, 1, 1)}
                 : std::vector{ConvNorm(in, out, 3, stride), ConvNorm(out, out, 3, 1)};
        const Layer skip = stride > 1 || in != out ? ConvNorm(in, out, 1, stride) : std::identity();
        layers.emplace_back([=](const Tensor& x) {
          Tensor h = path[0](x);
          for (size_t j = 1; j < path.size(); ++j) h = path[j](relu(h));
          return relu(h + skip(x));
        });
        in = out;
      }
    }
    return Classifier(layers, in);
  }

  Layer MobileNet() {
    struct Stage {
      int growth, out, blocks, stride;
    };
    const auto clipped = [](const Layer& layer) -> Layer {
      return [=](const Tensor& x) { return clip(layer(x), 0, 6); };
    };
    std::vector<Layer> layers = {clipped(ConvNorm(3, 32, 3, 2))};
    int in = 32;
    for (const Stage& stage : {Stage{1, 16, 1, 1},
                               {6, 24, 2, 2},
                               {6, 32, 3, 2},
                               {6, 64, 4, 2},
                               {6, 96, 3, 1},
                               {6, 160, 3, 2},
                               {6, 320, 1, 1}}) {
      for (int i = 0; i < stage.blocks; ++i) {
        const int middle = in * stage.growth, stride = i == 0 ? stage.stride : 1;
        const Layer up = stage.growth > 1 ? clipped(ConvNorm(in, middle, 1, 1)) : std::identity();
        const Layer depthwise = clipped(ConvNorm(middle, middle, 3, stride, middle));
        const Layer down = ConvNorm(middle, stage.out, 1, 1);
        layers.emplace_back([=, is_residual = stride == 1 && in == stage.out](const Tensor& x) {
          const Tensor h = down(depthwise(up(x)));
          return is_residual ? h + x : h;
        });
        in = stage.out;
      }
    }
    layers.push_back(clipped(ConvNorm(in, 1280, 1, 1)));
    return Classifier(layers, 1280);
  }

 private:
  Layer ConvNorm(int in, int out, int size, int stride, int groups = 1) {
    const nn::Conv2d conv(parameters_ / count_++, in, out, size,
                          {.stride = stride, .padding = size / 2, .groups = groups},
                          {.bias = false});
    const nn::BatchNorm norm(parameters_ / count_++, out);
    return [=](const Tensor& x) { return norm(conv(x), false); };
  }

  Layer Classifier(const std::vector<Layer>& layers, int width) {
    const nn::Linear last(parameters_ / count_++, width, 1000);
    return [=](const Tensor& images) {
      Tensor x = images;
      for (const Layer& layer : layers) x = layer(x);
      return last(flatten(adaptive_avg_pool2d(x, 1), 1));
    };
  }

  Parameters parameters_;
  int count_ = 0;
};

}  // namespace

int main(int argc, char** argv) try {
  if (argc < 5) throw std::invalid_argument("it needs a model, a batch size, a type and a folder");
  const std::string name = argv[1], folder = argv[4];
  const int64_t batch = std::stoll(argv[2]);
  const DType dtype = std::string(argv[3]) == "bf16" ? bf16 : f32;
  const NoGrad no_grad;
  const Defaults defaults(dtype);
  Builder builder;
  const Layer model =
      name == "mobilenetv2" ? builder.MobileNet() : builder.ResNet(name == "resnet50");
  builder.parameters().restore(load(folder + "/" + name + ".safetensors"));

  bench::Report report;
  Tensor images = load_array(folder + "/images.npy")[Slice{0, batch}].to(dtype);
  std::vector<float> logits;
  const auto classify = [&] {
    const Step step;
    logits = model(images).to_vector();
  };
  for (int i = 0; i < (batch == 1 ? 100 : 10); ++i) {
    eval(images);
    report["ms"].push_back(bench::milliseconds_of(classify));
    if (i == 0) report["logits"].assign(logits.begin(), logits.end());
    images = random::normal(images.shape());
  }
  eval(images);
  if (argc > 5) {
    for (const KernelRecord& kernel : profile(classify).kernels)
      std::cout << kernel.name << " " << kernel.ms << " ms, " << kernel.flops / kernel.ms / 1e6
                << " GFLOP/s\n";
    return 0;
  }
  bench::print_report(report);
  return 0;
} catch (const std::exception& error) {
  std::cerr << "vision: " << error.what() << "\n";
  return 1;
}
