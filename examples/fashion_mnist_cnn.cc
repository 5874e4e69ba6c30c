// Trains a network with two convolutions on Fashion-MNIST, and prints its accuracy on the test set.
#include <cstdint>

#include "examples/vision/training.h"
#include "lull/lull.h"

namespace {

using lull::Tensor;

struct Cnn {
  explicit Cnn(const lull::Parameters& parameters)
      : conv1(parameters / "conv1", 1, 32, 3, {.padding = 1}),
        conv2(parameters / "conv2", 32, 64, 3, {.padding = 1}),
        norm1(parameters / "norm1", 32),
        norm2(parameters / "norm2", 64),
        hidden(parameters / "hidden", 64 * 7 * 7, 128),
        output(parameters / "output", 128, 10) {}

  Tensor operator()(const Tensor& images, bool training) const {
    // Pooling first leaves the norms a quarter of the work.
    Tensor x = relu(norm1(max_pool2d(conv1(images), 2), training));
    x = relu(norm2(max_pool2d(conv2(x), 2), training));
    x = dropout(flatten(x, 1), training ? 0.25 : 0);
    return output(relu(hidden(x)));
  }

  lull::nn::Conv2d conv1, conv2;
  lull::nn::BatchNorm norm1, norm2;
  lull::nn::Linear hidden, output;
};

}  // namespace

int main(int argc, char** argv) {
  const examples::Recipe recipe = {
      .program = "fashion_mnist_cnn",
      .summary = "a network with two convolutions",
      .make_model = [](const lull::Parameters& parameters) { return Cnn(parameters); },
      .epochs = 6,
      .schedule = [](int64_t steps) { return lull::optim::one_cycle(3e-3, steps); },
  };
  return train_and_test(recipe, argc, argv);
}
