// Trains a multilayer perceptron on Fashion-MNIST, and prints its accuracy on the test set.
#include <cstdint>

#include "examples/vision/training.h"
#include "lull/lull.h"

namespace {

using lull::Tensor;

struct Mlp {
  explicit Mlp(const lull::Parameters& parameters)
      : first(parameters / "first", 784, 256),
        second(parameters / "second", 256, 128),
        output(parameters / "output", 128, 10) {}

  Tensor operator()(const Tensor& images, bool /*training*/) const {
    return output(relu(second(relu(first(flatten(images, 1))))));
  }

  lull::nn::Linear first, second, output;
};

}  // namespace

int main(int argc, char** argv) {
  const examples::Recipe recipe = {
      .program = "fashion_mnist",
      .summary = "a 784-256-128-10 perceptron",
      .make_model = [](const lull::Parameters& parameters) { return Mlp(parameters); },
      .epochs = 20,
      .schedule = [](int64_t steps) { return lull::optim::cosine_decay(1e-3, steps); },
  };
  return train_and_test(recipe, argc, argv);
}
