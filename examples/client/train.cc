// Trains an MLP to tell the points inside a sphere from those outside it.
#include <iostream>

#include "lull/lull.h"

namespace {

lull::Tensor Labels(const lull::Tensor& points) {
  return (sum(points * points, -1) < 2.4).to(lull::i64);
}

}  // namespace

int main() {
  lull::Parameters params;
  const lull::nn::Linear hidden(params / "hidden", 3, 128);
  const lull::nn::Linear output(params / "output", 128, 2);
  lull::optim::Adam adam(params.trainable(), {.learning_rate = 0.01});
  for (int i = 0; i < 500; ++i) {
    const lull::Step step;
    const lull::Tensor points = lull::random::normal({512, 3});
    adam.minimize(cross_entropy(output(relu(hidden(points))), Labels(points)));
  }
  const lull::Tensor points = lull::random::normal({10000, 3});
  const lull::Tensor correct = argmax(output(relu(hidden(points))), -1) == Labels(points);
  std::cout << "accuracy " << mean(correct.to(lull::f32)).item() << '\n';
}
