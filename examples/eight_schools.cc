// Hamiltonian Monte Carlo on Rubin's eight schools: each school's effect of coaching is drawn from
// one normal distribution, and measured with a known error. All chains run as one loop.
#include <cstdio>
#include <exception>
#include <iostream>

#include "examples/common/flags.h"
#include "lull/lull.h"

namespace {

using namespace lull;

constexpr int kChains = 64, kLeaps = 12;
constexpr double kStep = 0.25;

// Of the mean over 5, the logarithm of the spread, and each school's effect in those units.
Tensor log_density(const Tensor& q) {
  const Tensor effects = tensor({28., 8., -3., 7., -1., 1., 18., 12.});
  const Tensor errors = tensor({15., 10., 16., 11., 9., 11., 10., 18.});
  const Tensor spread = exp(q[1]), offsets = q[Slice{2, {}}];
  const Tensor prior =
      -square(q[0]) / 2 - log1p(square(spread / 5)) + q[1] - sum(square(offsets)) / 2;
  return prior - sum(square((effects - 5 * q[0] - spread * offsets) / errors)) / 2;
}

// One proposal, which is accepted or not.
Tensor advance(const Tensor& start) {
  const Function force = grad(log_density);
  const auto energy = [](const Tensor& q, const Tensor& p) {
    return sum(square(p)) / 2 - log_density(q);
  };
  const auto leap = [&](const Tensor&, const Tensors& state) {
    const Tensor middle = state[0] + kStep / 2 * state[1], p = state[1] + kStep * force(middle);
    return LoopResult{{}, {middle + kStep / 2 * p, p}};
  };
  const Tensor push = random::normal(start.shape());
  const Tensors end = for_loop(kLeaps, leap, {start, push}).states;
  return where(random::exponential({}) > energy(end[0], end[1]) - energy(start, push), end[0],
               start);
}

void sample(int draws) {
  const auto step = [](const Tensor&, const Tensors& chains) {
    const Tensor next = vmap(advance)(chains[0]);
    return LoopResult{{next}, {next}};
  };
  const Tensor all = for_loop(2 * draws, step, {random::normal({kChains, 10})}).outputs[0];
  const Tensor kept = all[Slice{draws, {}}];
  const auto report = [](const char* name, const Tensor& x) {
    const std::vector<double> q = quantile(x, tensor({0.05, 0.5, 0.95})).to_vector<double>();
    std::printf("%s: mean %.2f, median %.2f, 90%% within %.2f and %.2f\n", name, mean(x).item(),
                q[1], q[0], q[2]);
  };
  report("Effect", 5 * kept[{ellipsis, 0}]);
  report("Spread", exp(kept[{ellipsis, 1}]));
}

}  // namespace

int main(int argc, char** argv) try {
  examples::Flags flags("eight_schools", "Samples a hierarchical model.");
  int draws = 1000;
  flags.add("--draws", draws, 1, "of each chain, after as many to warm up");
  if (!flags.parse(argc, argv)) return 0;
  const lull::Defaults doubles({lull::f64, flags.device()});
  sample(draws);
  return 0;
} catch (const std::exception& error) {
  std::cerr << "eight_schools: " << error.what() << '\n';
  return 1;
}
