// With More's scaling of the damping, and Nielsen's rule for changing it.
#include <algorithm>
#include <cmath>
#include <vector>

#include "imperative/science/matrices.h"
#include "imperative/science/solver.h"

namespace lull::optim {

using namespace internal;

namespace {

// The normal equations square the condition number, so they are in f64 for either type.
struct Linearization {
  Linearization(const Tensor& slopes, const Tensor& residuals) {
    const NoAutocast as_they_are(graph::modes.autocast, {});
    const Tensor matrix = Cast(slopes, f64);
    curvature = matmul(transpose(matrix), matrix);
    gradient = matmul(residuals, matrix);
    const Tensor largest = PeakOf(gradient);
    eval({curvature, gradient, largest});
    peak = largest.item();
  }

  Tensor curvature, gradient;
  double peak;
};

}  // namespace

Solution levenberg_marquardt(const Function& residuals, Input start, const SolverOptions& options) {
  const Call call("optim::levenberg_marquardt", start.location());
  const NoGrad no_grad;
  Tensor x = SolverStart(start.tensor(), options);
  const Function of_row = OfRow(residuals, ShapeOf(start));
  const Function slopes =
      options.jacobian ? OfRow(options.jacobian, ShapeOf(start)) : jacobian(of_row);
  Solution solution{.x = Reshape(x, ShapeOf(start))};
  const auto evaluate = [&](const Tensor& at) {
    ++solution.evaluations;
    const Tensor misses = flatten(Cast(of_row(at), f64)), cost = sum(square(misses)) / 2;
    eval({at, misses, cost});
    return std::pair(misses, cost.item());
  };
  Tensor misses, scales = zeros({x.size()}, {f64, x.device()});
  std::tie(misses, solution.value) = evaluate(x);
  if (!std::isfinite(solution.value)) Fail<ValueError>("a residual is not finite at the start");
  const double epsilon = kernels::EpsilonOf(DTypeOf(x)), first_value = solution.value;
  for (double damping = 1e-3; solution.iterations < options.max_iterations;) {
    const Linearization here(reshape(slopes(x), {misses.size(), x.size()}), misses);
    if (!std::isfinite(here.peak))
      Fail<ValueError>("the Jacobian is not finite after ", solution.iterations, " iterations");
    solution.converged = here.peak <= options.gradient_tolerance;
    if (solution.converged) break;
    scales = maximum(scales, linalg::diagonal(here.curvature));
    const Tensor weights = where(scales > 0, scales, 1);
    for (double growth = 2;; damping *= growth, growth *= 2) {
      if (!std::isfinite(damping)) return solution;
      const Tensor factor = linalg::cholesky(here.curvature + linalg::diag_embed(damping * weights),
                                             {.nan_on_failure = true});
      const Tensor step = linalg::cholesky_solve(factor, -here.gradient, {.nan_on_failure = true});
      const Tensor next = x + Cast(step, DTypeOf(x));
      const Tensor outlook = stack({sum(step * (damping * weights * step - here.gradient)) / 2,
                                    Cast(any_of(next != x), f64)});
      eval({next, outlook});
      const std::vector<double> read = outlook.to_vector<double>();
      const double promised = read[0];
      if (std::isnan(promised)) continue;
      if (promised <= epsilon * solution.value || read[1] == 0) {
        // Damping shortens any step in the end, as where the Jacobian is wrong. So ask what one
        // could gain without.
        const double gain = sum(square(here.gradient) / weights).item();
        const double noise = epsilon * (first_value + sum(weights * square(Cast(x, f64))).item());
        solution.converged = gain <= std::sqrt(epsilon) * solution.value + noise;
        return solution;
      }
      const auto [next_misses, value] = evaluate(next);
      const double share = (solution.value - value) / promised;
      if (!(share > 0)) continue;
      damping = std::max(damping * std::max(1.0 / 3, 1 - std::pow(2 * share - 1, 3)), 1e-16);
      x = next;
      misses = next_misses;
      if (!Advance(solution, x, value, options)) return solution;
      break;
    }
  }
  return solution;
}

}  // namespace lull::optim
