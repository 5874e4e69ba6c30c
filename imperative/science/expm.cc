// Scaling and squaring of a Pade approximant, whose derivatives are those of its steps. The ones of
// the diagonal are kept apart for as long as they would round the rest away, so that halving a
// matrix too often, for the sake of one large element, loses nothing.
#include <vector>

#include "imperative/science/matrices.h"
#include "lull/control_flow.h"

namespace lull::linalg {

using namespace internal;

namespace {

// Of the numerator, from the constant term up.
std::vector<double> PadeCoefficients(int degree) {
  std::vector<double> terms = {1};
  for (int k = 1; k <= degree; ++k)
    terms.push_back(terms.back() * (degree - k + 1) / (k * (2.0 * degree - k + 1)));
  return terms;
}

// Less the identity. The degree is odd.
Tensor PadeApproximant(const Tensor& a, int degree) {
  const std::vector<double> b = PadeCoefficients(degree);
  const Tensor identity = eye(ShapeOf(a)[-1], DTypeOf(a)), a2 = matmul(a, a);
  Tensor even = b[0] * identity, odd = b[1] * identity, power = a2;
  for (int k = 2; k < degree; k += 2) {
    if (k > 2) power = matmul(power, a2);
    even += b[k] * power;
    odd += b[k + 1] * power;
  }
  odd = matmul(a, odd);
  return solve(even - odd, 2 * odd, {.nan_on_failure = true});
}

// The state is a matrix less some ones of its diagonal, those ones, and the squarings that are
// left.
LoopResult Squared(const Tensors& state) {
  const Tensor joins = state[1] * (abs(Detach(state[0])) > 0.5);
  const Tensor rest = state[0] + joins, apart = state[1] - joins;
  const Tensor is_apart = expand_dims(diagonal(apart), -1) != 0;
  const Tensor squared = matmul(rest, rest) + rest * is_apart + rest * Turned(is_apart);
  return {{}, {where(state[2] > 0, squared, rest), apart, state[2] - 1}};
}

}  // namespace

Tensor expm(Input a) {
  const Call call("linalg::expm", a);
  const NoAutocast as_they_are(graph::modes.autocast, {});
  SideOfSquare(a.tensor());
  const DType dtype = LinalgType(DTypeOf(a));
  const Tensor matrix = InLinalgLanes(a.tensor(), dtype);
  if (matrix.size() == 0) return Cast(matrix, dtype);
  // Within this norm, the approximant and its first derivative are right to rounding. Its
  // denominator is also diagonally dominant, so no rows are swapped, and small elements keep their
  // digits.
  constexpr double kMaxNorm = 1.3;
  const bool is_f64 = DTypeOf(matrix) == f64;
  const Tensor norm =
      Reshape(matrix_norm(Detach(matrix), Norm::one), graph::Joined(BatchOf(matrix), {1, 1}));
  const Tensor needed = relu(ceil(log2(norm / kMaxNorm)));
  const Tensor squarings = where(isfinite(needed), needed, 0);
  const Tensor first = PadeApproximant(matrix * exp2(-squarings), is_f64 ? 9 : 5);
  const Tensor identity = broadcast_to(eye(ShapeOf(a)[-1], DTypeOf(matrix)), ShapeOf(a));
  const auto goes_on = [](const Tensors& state) { return max(state[2]) > 0; };
  const Tensors last =
      while_loop(goes_on, Squared, {first, identity, squarings}, is_f64 ? 1024 : 128).states;
  return Cast(last[0] + last[1], dtype);
}

}  // namespace lull::linalg
