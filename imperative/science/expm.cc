// Higham's scaling and squaring of a Pade approximant, whose derivatives are those of its steps.
#include <vector>

#include "imperative/science/matrices.h"
#include "lull/control_flow.h"

namespace lull::linalg {

using namespace internal;

namespace {

// Of the numerator, from the constant term up.
std::vector<double> PadeCoefficients(int degree) {
  std::vector<double> terms = {1};
  for (int k = 1; k <= degree; ++k) terms.push_back(terms.back() * (degree - k + 1) / (k * (2.0 * degree - k + 1)));
  return terms;
}

// Of degree 7 or 13.
Tensor PadeApproximant(const Tensor& a, int degree) {
  const std::vector<double> b = PadeCoefficients(degree);
  const Tensor a2 = matmul(a, a), a4 = matmul(a2, a2), a6 = matmul(a4, a2);
  const auto powers = [&](int k) { return b[k + 2] * a2 + b[k + 4] * a4 + b[k + 6] * a6; };
  const auto every_other = [&](int k) {
    const Tensor low = b[k] * eye(ShapeOf(a)[-1], DTypeOf(a)) + powers(k);
    return degree == 7 ? low : low + matmul(a6, powers(k + 6));
  };
  const Tensor even = every_other(0), odd = matmul(a, every_other(1));
  return solve(even - odd, even + odd, {.nan_on_failure = true});
}

}  // namespace

Tensor expm(Input a) {
  const Call call("linalg::expm", a);
  const NoAutocast as_they_are(graph::modes.autocast, {});
  SideOfSquare(a.tensor());
  const DType dtype = LinalgType(DTypeOf(a));
  const Tensor matrix = InLinalgLanes(a.tensor(), dtype);
  if (matrix.size() == 0) return Cast(matrix, dtype);
  // Within these norms, the approximant and its first derivative are right to rounding.
  const bool is_f64 = DTypeOf(matrix) == f64;
  const Tensor norm = Reshape(matrix_norm(Detach(matrix), Norm::one), graph::Joined(BatchOf(matrix), {1, 1}));
  const Tensor needed = relu(ceil(log2(norm / (is_f64 ? 4.7 : 2.8))));
  const Tensor squarings = where(isfinite(needed), needed, 0);
  const Tensor first = PadeApproximant(matrix * exp2(-squarings), is_f64 ? 13 : 7);
  const auto goes_on = [](const Tensors& state) { return max(state[1]) > 0; };
  const auto square = [](const Tensors& state) {
    return LoopResult{{}, {where(state[1] > 0, matmul(state[0], state[0]), state[0]), state[1] - 1}};
  };
  return Cast(while_loop(goes_on, square, {first, squarings}, is_f64 ? 1024 : 128).states[0], dtype);
}

}  // namespace lull::linalg
