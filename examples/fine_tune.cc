// Teaches ResNet-18 the classes of Fashion-MNIST, by training a new last layer. The loop calls the
// frozen layers at every step, and lull's memo spares them once it has seen a batch twice.
#include <algorithm>
#include <chrono>
#include <cstdint>
#include <cstdio>
#include <exception>

#include "examples/common/fetch.h"
#include "examples/common/flags.h"
#include "examples/vision/dataset.h"
#include "examples/vision/resnet_files.h"
#include "lull/lull.h"

namespace examples {
namespace {

using lull::Slice;
using lull::Tensor;

struct Request {
  int images = 1024, epochs = 20;
  std::string model = default_resnet;
  std::filesystem::path data;
};

constexpr int64_t kBatch = 32, kZoom = 4;

// From u8 [batch, 28, 28] to larger images in three equal colours.
Tensor as_photos(const Tensor& images) {
  const Tensor grey = (images.to(lull::f32) / 255 - 0.45) / 0.225;
  return repeat(expand_dims(repeat(repeat(grey, kZoom, 1), kZoom, 2), 1), 3, 1);
}

void fine_tune(const Request& request) {
  const int64_t images = request.images;
  const int epochs = request.epochs;
  const auto folder = request.data.empty() ? fetch_fashion_mnist() : request.data;
  const Dataset train = load_dataset(folder, "train"), test = load_dataset(folder, "t10k");
  const ResNet18 backbone = load_resnet(find_resnet(request.model)).model;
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
  examples::Flags flags("fine_tune",
                        "Trains a new last layer for a frozen ResNet-18. Compare the epochs' times "
                        "with LULL_MEMOIZE=0.");
  examples::Request request;
  flags.add("--images", request.images, 1, "how many to train on, and to test on");
  flags.add("--epochs", request.epochs, 1, "passes over them");
  flags.add("--model", request.model, "a folder, or a model on Hugging Face");
  flags.add("--data", request.data,
            "a folder with Fashion-MNIST's four IDX files (default: fetched once)");
  if (!flags.parse(argc, argv)) return 0;
  const lull::Defaults on(flags.device());
  examples::fine_tune(request);
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "fine_tune: %s\n", error.what());
  return 1;
}
