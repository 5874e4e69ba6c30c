#include "imperative/science/solver.h"

#include <cmath>

namespace lull::internal {

Tensor SolverStart(const Tensor& start, const optim::SolverOptions& options) {
  if (DTypeOf(start) != f32 && DTypeOf(start) != f64)
    Fail<ShapeError>("it needs f32 or f64, but the type is ", DTypeOf(start));
  if (options.max_iterations < 0 || options.history < 1 || !(options.gradient_tolerance >= 0) ||
      !(options.value_tolerance >= 0))
    Fail<ValueError>("the history must be positive, and no other option may be negative");
  return flatten(Detach(start));
}

Function OfRow(const Function& function, const Shape& shape) {
  if (!function) Fail<ValueError>("the function is empty");
  return [=](const Tensor& row) {
    const OutsideCall outside;
    return function(reshape(row, shape));
  };
}

Tensor PeakOf(const Tensor& row) { return row.size() == 0 ? sum(row) : max(abs(row)); }

bool Advance(optim::Solution& solution, const Tensor& row, double value,
             const optim::SolverOptions& options) {
  solution.converged |= options.value_tolerance > 0 &&
                        solution.value - value <= options.value_tolerance * std::abs(value);
  solution.x = Reshape(row, ShapeOf(solution.x));
  solution.value = value;
  ++solution.iterations;
  const OutsideCall outside;
  return (!options.on_iteration || options.on_iteration(solution)) && !solution.converged;
}

}  // namespace lull::internal
