// Trains a multilayer perceptron on Fashion-MNIST, and prints its accuracy on the test set.
#include <algorithm>
#include <cmath>
#include <cstdint>
#include <cstdio>
#include <exception>
#include <numbers>

#include "examples/dataset.h"
#include "examples/flags.h"
#include "examples/progress_bar.h"
#include "lull/lull.h"

namespace {

using examples::Dataset;
using lull::Tensor;

struct Mlp {
  explicit Mlp(const lull::Parameters& parameters)
      : first(parameters / "first", 784, 256),
        second(parameters / "second", 256, 128),
        output(parameters / "output", 128, 10) {}

  // From [batch, 28, 28] bytes to [batch, 10] logits.
  Tensor operator()(const Tensor& images) const {
    // Standardized with the training set's mean and deviation.
    const Tensor x = (flatten(images, 1).to(lull::f32) - 73) / 90;
    return output(relu(second(relu(first(x)))));
  }

  lull::nn::Linear first, second, output;
};

// Half a cosine, from its top when no training is done to 0 when all is.
double learning_rate(double done) { return 1e-3 * (1 + std::cos(std::numbers::pi * done)) / 2; }

void train(const Mlp& model, const lull::Parameters& parameters, const Dataset& data, int epochs) {
  const int64_t batch_size = std::min<int64_t>(128, data.size());
  const int64_t batches = data.size() / batch_size;
  lull::optim::Adam adam(parameters.trainable());

  for (int epoch = 0; epoch < epochs; ++epoch) {
    // One row of image numbers for each batch. The few left over differ from epoch to epoch.
    const Tensor shuffled = lull::random::permutation(data.size());
    const Tensor order = reshape(shuffled[lull::Slice{0, batches * batch_size}], {batches, -1});
    examples::ProgressBar progress(epoch + 1, epochs, batches * batch_size);

    for (int64_t batch = 0; batch < batches; ++batch) {
      const lull::Step step;  // This iteration's temporaries and history end with it.
      const Tensor rows = order[batch];
      const Tensor loss = cross_entropy(model(data.images[rows]), data.labels[rows]);
      adam.set_learning_rate(learning_rate((epoch + 1.0 * batch / batches) / epochs));
      adam.minimize(loss);  // Nothing ran until here: forward, backward and update are one plan.
      progress.advance(batch_size, loss.item());
    }
  }
}

double percent_correct(const Mlp& model, const Dataset& data) {
  constexpr int64_t batch_size = 1000;
  const lull::NoGrad no_grad;
  int64_t correct = 0;
  for (int64_t start = 0; start < data.size(); start += batch_size) {
    const lull::Step step;
    const lull::Slice rows{start, std::min(start + batch_size, data.size())};
    correct += sum(argmax(model(data.images[rows])) == data.labels[rows]).item<int64_t>();
  }
  return 100.0 * correct / data.size();
}

}  // namespace

int main(int argc, char** argv) try {
  const examples::Flags flags = examples::parse_flags(argc, argv);
  if (flags.help) {
    std::fputs(examples::usage, stdout);
    return 0;
  }
  const auto folder = flags.data ? *flags.data : examples::fetch_fashion_mnist();
  const Dataset training_set = examples::load_dataset(folder, "train");
  const Dataset test_set = examples::load_dataset(folder, "t10k");

  const lull::Parameters parameters;
  const Mlp model(parameters);
  train(model, parameters, training_set, flags.epochs);
  std::printf("Test accuracy: %.2f%%\n", percent_correct(model, test_set));
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "fashion_mnist: %s\n", error.what());
  return 1;
}
