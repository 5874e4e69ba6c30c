// Teaches ResNet-18 the classes of Fashion-MNIST, by training a new last layer. The loop calls the
// frozen layers at every step, and lull's memo spares them once it has seen a batch twice.
#include <algorithm>
#include <chrono>
#include <cstdint>
#include <cstdio>
#include <exception>

#include "examples/fetch.h"
#include "examples/flags.h"
#include "examples/vision/dataset.h"
#include "examples/vision/resnet_files.h"
#include "lull/lull.h"

namespace examples {
namespace {

using lull::Slice;
using lull::Tensor;

constexpr char usage[] =
    R"(Usage: fine_tune [--images N] [--epochs N] [--model NAME] [--data DIR] [--device D]

Trains a new last layer for a frozen ResNet-18. Compare the epochs' times with LULL_MEMOIZE=0.

  --images N    how many to train on, and to test on (default: 1024)
  --epochs N    passes over them (default: 20)
  --model NAME  a folder, or a model on Hugging Face (default: timm/resnet18.a1_in1k)
  --data DIR    a folder with Fashion-MNIST's four IDX files (default: fetched once)
  --device D    cpu, cuda or cuda:N (default: a GPU if there is one)
  --help        print this text
)";

constexpr int64_t kBatch = 32, kZoom = 4;

// From u8 [batch, 28, 28] to larger images in three equal colours.
Tensor as_photos(const Tensor& images) {
  const Tensor grey = (images.to(lull::f32) / 255 - 0.45) / 0.225;
  return repeat(expand_dims(repeat(repeat(grey, kZoom, 1), kZoom, 2), 1), 3, 1);
}

void fine_tune(const Flags& flags) {
  const int64_t images = integer_flag(flags, "--images", 1024, 1);
  const int epochs = integer_flag(flags, "--epochs", 20, 1);
  const lull::Defaults on(device_flag(flags));
  const auto folder = flags.values.contains("--data") ? users_path(flags.values.at("--data"))
                                                      : fetch_fashion_mnist();
  const Dataset train = load_dataset(folder, "train"), test = load_dataset(folder, "t10k");
  const ResNet18 backbone =
      load_resnet(find_resnet(text_flag(flags, "--model", default_resnet))).model;
  for (lull::Variable variable : backbone.parameters.trainable()) variable.set_trainable(false);

  const lull::Parameters parameters;
  const lull::nn::Linear head(parameters, 512, 10);
  const auto logits = [&](const Tensor& batch) {
    return head(backbone.features(as_photos(batch), false));
  };
  lull::optim::Adam adam(parameters.trainable(), {.learning_rate = 3e-3});
  for (int epoch = 1; epoch <= epochs; ++epoch) {
    const auto start = std::chrono::steady_clock::now();
    const int64_t count = std::min(images, train.size());
    double total = 0;
    for (int64_t first = 0; first < count; first += kBatch) {
      const lull::Step step;
      const Slice rows{first, std::min(first + kBatch, count)};
      const Tensor loss = cross_entropy(logits(train.images[rows]), train.labels[rows]);
      adam.minimize(loss);
      total += loss.item() * static_cast<double>(std::min(kBatch, count - first));
    }
    const std::chrono::duration<double> time = std::chrono::steady_clock::now() - start;
    std::printf("Epoch %2d  loss %.6f  seconds %.4f\n", epoch, total / static_cast<double>(count),
                time.count());
  }

  const lull::NoGrad no_grad;
  const int64_t count = std::min(images, test.size());
  double correct = 0;
  for (int64_t first = 0; first < count; first += kBatch) {
    const lull::Step step;
    const Slice rows{first, std::min(first + kBatch, count)};
    correct += sum(argmax(logits(test.images[rows])) == test.labels[rows]).item<double>();
  }
  std::printf("Test accuracy: %.2f%%\n", 100 * correct / static_cast<double>(count));
}

}  // namespace
}  // namespace examples

int main(int argc, char** argv) try {
  const examples::Flags flags =
      examples::parse_flags(argc, argv, {"--images", "--epochs", "--model", "--data", "--device"});
  if (flags.help) {
    std::fputs(examples::usage, stdout);
  } else {
    examples::fine_tune(flags);
  }
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "fine_tune: %s\n", error.what());
  return 1;
}
