// Fits the four rates of a predator-prey model to noisy counts, by the gradient through an ODE
// solver with adaptive steps. No step size is ever read: a scan over the times has a while_loop in
// it.
#include <cstdio>
#include <exception>
#include <iostream>

#include "examples/common/flags.h"
#include "lull/lull.h"

namespace {

using lull::LoopResult;
using lull::Tensor;
using lull::Tensors;

constexpr double kTolerance = 1e-6;
constexpr int kMostSteps = 10'000;

// Lotka and Volterra's equations, for the prey and the predators.
lull::Function predation(const Tensor& rates) {
  return [rates](const Tensor& y) {
    return y * stack(Tensors{rates[0] - rates[1] * y[1], rates[2] * y[0] - rates[3]});
  };
}

// One try of Bogacki and Shampine's method. The states are the time left, the step size and y.
LoopResult try_step(const lull::Function& slope, const Tensors& states) {
  const Tensor &left = states[0], &y = states[2];
  const Tensor h = minimum(states[1], left);
  const Tensor k1 = slope(y), k2 = slope(y + h / 2 * k1), k3 = slope(y + 3 * h / 4 * k2);
  const Tensor next = y + h * (2 * k1 + 3 * k2 + 4 * k3) / 9;
  const Tensor error = h * (-5 * k1 + 6 * k2 + 8 * k3 - 9 * slope(next)) / 72;
  // The sizes are the solver's own affair, and no part of the solution's gradient.
  const Tensor excess = stop_gradient(max(abs(error) / (1 + abs(y)))) / kTolerance;
  const Tensor good = excess <= 1;
  return {.states = {where(good, left - h, left), h * clip(0.9 * pow(excess, -1.0 / 3), 0.2, 5),
                     where(good, next, y)}};
}

// y at the end of each interval, and how many steps that took.
Tensors solve(const lull::Function& slope, const Tensor& start, const Tensor& intervals) {
  const auto cross = [&](const Tensors& interval, const Tensors& y) {
    const lull::WhileResult result =
        lull::while_loop([](const Tensors& states) { return states[0] > 0; },
                         [&](const Tensors& states) { return try_step(slope, states); },
                         {interval[0], interval[0] / 4, y[0]}, kMostSteps);
    return LoopResult{.outputs = {result.states[2], result.iterations},
                      .states = {result.states[2]}};
  };
  return lull::scan(cross, {intervals}, {start}).outputs;
}

void fit(int steps) {
  const Tensor truth = lull::tensor({1.5, 1.0, 0.75, 3.0}), start = lull::tensor({2.0, 1.0});
  const Tensor intervals = lull::full({30}, 0.1);
  const Tensor counts =
      solve(predation(truth), start, intervals)[0] * (1 + 0.005 * lull::random::normal({30, 2}));

  const lull::Variable logarithms(lull::zeros({4}));
  lull::optim::Adam adam({logarithms});
  const auto schedule = lull::optim::cosine_decay(0.1, steps);
  for (int i = 0; i < steps; ++i) {
    const lull::Step step;
    const Tensors solution = solve(predation(exp(logarithms)), start, intervals);
    const Tensor loss = mse_loss(log(solution[0]), log(counts));
    adam.set_learning_rate(schedule(i));
    adam.minimize(loss);
    if (i % 100 == 0)
      std::printf("step %4d  loss %.2e  solver steps %d\n", i, loss.item(),
                  sum(solution[1]).item<int>());
  }
  std::cout << "Rates: " << exp(logarithms) << ", and in truth " << truth << '\n';
  std::printf("Relative error: %.2e\n", max(abs(exp(logarithms) / truth - 1)).item());
}

}  // namespace

int main(int argc, char** argv) try {
  examples::Flags flags("ode", "Fits a differential equation to data.");
  int steps = 1000;
  flags.add("--steps", steps, 1, "updates");
  if (!flags.parse(argc, argv)) return 0;
  const lull::Defaults on({lull::f64, flags.device()});
  fit(steps);
  return 0;
} catch (const std::exception& error) {
  std::cerr << "ode: " << error.what() << '\n';
  return 1;
}
