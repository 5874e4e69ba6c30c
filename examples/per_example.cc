// Finds wrong labels by their gradients. A classifier is trained on made-up points, a few of which
// have had their label changed. Those then pull hardest on its weights.
#include <cstdio>
#include <exception>
#include <iostream>

#include "examples/common/flags.h"
#include "lull/lull.h"

namespace {

using lull::Tensor;
using lull::Tensors;

constexpr int kPoints = 1000, kWrong = 20, kWidth = 16, kClasses = 4;

Tensor loss_of(const Tensors& weights, const Tensor& points, const Tensor& labels) {
  return cross_entropy(linear(tanh(linear(points, weights[0])), weights[1]), labels);
}

// The norm of each example's own gradient.
Tensor gradient_norms(const Tensors& weights, const Tensor& points, const Tensor& labels) {
  const auto of_one = [&](const Tensors& example) {
    Tensor squares = lull::zeros({});
    for (size_t i = 0; i < weights.size(); ++i) {
      const auto loss = [&](const Tensor& weight) {
        Tensors all = weights;
        all[i] = weight;
        return loss_of(all, example[0], example[1]);
      };
      squares += sum(square(lull::grad(loss)(weights[i])));
    }
    return Tensors{sqrt(squares)};
  };
  return lull::vmap(of_one)({points, labels})[0];
}

void find_wrong_labels() {
  const Tensor truth = lull::random::integers(kClasses, {kPoints});
  const Tensor points = 2 * take(lull::random::normal({kClasses, kWidth}), truth) +
                        lull::random::normal({kPoints, kWidth});
  const Tensor labels =
      where(lull::random::permutation(kPoints) < kWrong, (truth + 1) % kClasses, truth);

  const lull::Variable hidden(0.1 * lull::random::normal({32, kWidth})),
      output(lull::zeros({kClasses, 32}));
  lull::optim::Sgd sgd({hidden, output}, {.learning_rate = 0.1});
  for (int i = 0; i < 200; ++i) {
    const lull::Step step;
    sgd.minimize(loss_of({hidden, output}, points, labels));
  }

  const auto [norms, suspects] = topk(gradient_norms({hidden, output}, points, labels), kWrong);
  std::cout << "The largest gradients: " << norms << "\nTheir examples: " << suspects << '\n';
  std::printf("Wrong labels found: %d of %d\n", sum(take(labels != truth, suspects)).item<int>(),
              kWrong);
}

}  // namespace

int main(int argc, char** argv) try {
  examples::Flags flags("per_example", "Finds wrong labels by their gradients.");
  if (!flags.parse(argc, argv)) return 0;
  const lull::Defaults on(flags.device());
  find_wrong_labels();
  return 0;
} catch (const std::exception& error) {
  std::cerr << "per_example: " << error.what() << '\n';
  return 1;
}
