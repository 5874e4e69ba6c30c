// A Gaussian process that fits its length, amplitude and noise by the likelihood of the data.
#include <cstdio>
#include <exception>
#include <iostream>

#include "examples/common/flags.h"
#include "lull/lull.h"

namespace {

using namespace lull;

Tensor truth(const Tensor& x) { return sin(3 * x) + x / 2; }

// The settings are logarithms, so that any numbers will do.
Tensor covariance(const Tensor& a, const Tensor& b, const Tensor& settings) {
  return exp(2 * settings[1] - square((expand_dims(a, 1) - b) / exp(settings[0])) / 2);
}

// A NaN tells the line search that it has gone too far.
Tensor factor_for(const Tensor& x, const Tensor& settings) {
  return linalg::cholesky(covariance(x, x, settings) + exp(2 * settings[2]) * eye(x.size()),
                          {.nan_on_failure = true});
}

void fit(int count) {
  // The noise is a fast chirp with a deviation of 0.1, which any program can make again.
  const Tensor x = linspace(-2, 2, count), y = truth(x) + 0.1414 * sin(square(arange(count, f64)));
  const auto surprise = [&](const Tensor& settings) {
    const Tensor factor = factor_for(x, settings);
    return sum(square(linalg::solve_triangular(factor, y))) / 2 +
           sum(log(linalg::diagonal(factor)));
  };
  const optim::Solution best = optim::lbfgs(surprise, zeros(3));
  const std::vector<double> found = exp(best.x).to_vector<double>();
  std::printf("Length %.4f, amplitude %.4f, noise %.4f\n", found[0], found[1], found[2]);

  const Tensor at = linspace(-2, 2, 5), factor = factor_for(x, best.x),
               across = covariance(x, at, best.x);
  const Tensor center = matmul(linalg::cholesky_solve(factor, y), across);
  const Tensor spread =
      sqrt(exp(2 * best.x[1]) - sum(square(linalg::solve_triangular(factor, across)), 0));
  std::cout << "x, the truth, the prediction and its deviation:\n"
            << round(1000 * stack({at, truth(at), center, spread}, 1)) / 1000 << '\n';
}

}  // namespace

int main(int argc, char** argv) try {
  examples::Flags flags("gaussian_process", "Fits a Gaussian process.");
  int points = 200;
  flags.add("--points", points, 10, "observations");
  if (!flags.parse(argc, argv)) return 0;
  const lull::Defaults doubles({lull::f64, flags.device()});
  fit(points);
  return 0;
} catch (const std::exception& error) {
  std::cerr << "gaussian_process: " << error.what() << '\n';
  return 1;
}
