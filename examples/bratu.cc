// A physics-informed network. It learns the u with u'' + 2 exp(u) = 0 and u(0) = u(1) = 0, which is
// Bratu's equation, from the equation alone. The known solution only measures the error.
#include <cmath>
#include <cstdio>
#include <exception>
#include <iostream>
#include <vector>

#include "examples/common/flags.h"
#include "lull/lull.h"

namespace {

using lull::Tensor;

constexpr double kLambda = 2;

Tensor exact_solution(const Tensor& x) {
  double theta = 0;
  for (int i = 0; i < 100; ++i) theta = std::sqrt(2 * kLambda) * std::cosh(theta / 4);
  return -2 * log(cosh((x - 0.5) * theta / 2) / std::cosh(theta / 4));
}

lull::Function make_network(const lull::Parameters& parameters) {
  std::vector<lull::nn::Linear> hidden;
  for (const int inputs : {1, 32, 32}) hidden.emplace_back(parameters / hidden.size(), inputs, 32);
  return [hidden, output = lull::nn::Linear(parameters / "output", 32, 1)](const Tensor& x) {
    Tensor h = x;
    for (const lull::nn::Linear& layer : hidden) h = tanh(layer(h));
    return x * (1 - x) * output(h);  // Zero at both ends, whatever the weights.
  };
}

void solve(int steps) {
  const lull::Parameters parameters;
  const lull::Function u = make_network(parameters);
  // Each row depends on its own point alone, so the gradient of their sum is each one's slope.
  const lull::Function curvature = lull::grad(lull::grad(u));
  lull::optim::Adam adam(parameters.trainable());
  const auto schedule = lull::optim::cosine_decay(3e-3, steps);
  for (int i = 0; i < steps; ++i) {
    const lull::Step step;
    const Tensor x = lull::random::uniform({256, 1});
    const Tensor loss = mean(square(curvature(x) + kLambda * exp(u(x))));
    adam.set_learning_rate(schedule(i));
    adam.minimize(loss);
    if ((i + 1) % 500 == 0) std::printf("step %5d  residual %.2e\n", i + 1, std::sqrt(loss.item()));
  }
  const Tensor x = expand_dims(lull::linspace(0, 1, 1001), 1), exact = exact_solution(x);
  std::printf("Relative error: %.2e\n", (l2_norm(u(x) - exact) / l2_norm(exact)).item());
}

}  // namespace

int main(int argc, char** argv) try {
  examples::Flags flags("bratu", "Solves a differential equation with a network.");
  int steps = 2000;
  flags.add("--steps", steps, 1, "updates");
  if (!flags.parse(argc, argv)) return 0;
  const lull::Defaults on(flags.device());
  solve(steps);
  return 0;
} catch (const std::exception& error) {
  std::cerr << "bratu: " << error.what() << '\n';
  return 1;
}
