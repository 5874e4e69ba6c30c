// Minimizers that run to convergence, for smooth functions with no noise. Each reads the function
// at every point that it tries. A value that is not finite counts as a step too far.
#pragma once

#include <cstdint>
#include <functional>

#include "lull/tensor.h"
#include "lull/transforms.h"

namespace lull::optim {

struct Solution {
  Tensor x;
  double value = 0;
  int64_t iterations = 0, evaluations = 0;
  // Whether it met a tolerance, or can get no lower within rounding.
  bool converged = false;
};

struct SolverOptions {
  int64_t max_iterations = 1000;
  double gradient_tolerance = 1e-8;  // For the gradient's largest element.
  double value_tolerance = 0;        // For an iteration's gain, as a share of the value.
  int history = 10;                  // The steps that L-BFGS remembers.
  // For Levenberg-Marquardt, in place of jacobian(residuals).
  Function jacobian;
  // Called after each iteration. It may return false to stop.
  std::function<bool(const Solution&)> on_iteration;
};

// L-BFGS, with a line search for the strong Wolfe conditions. The function gives one element.
Solution lbfgs(const Function& function, Input start, const SolverOptions& options = {});
// The same for variables, which it leaves at the solution. Its x has all their elements in a row.
Solution lbfgs(const std::function<Tensor()>& loss, const Variables& variables,
               const SolverOptions& options = {}, Location = Location::current());

// Minimizes half the sum of the squared residuals, with a dense Jacobian.
Solution levenberg_marquardt(const Function& residuals, Input start,
                             const SolverOptions& options = {});

}  // namespace lull::optim
