#include "graph/plans/loops/unrolled_linalg.h"

#include <cmath>
#include <utility>

#include "kernels/ir/vector_math.h"

namespace lull::graph {

using kernels::Vector;

namespace {

std::vector<Vector> NanUnless(Vector holds, std::vector<Vector> all) {
  for (Vector& element : all) element = Select(holds, element, element.Constant(NAN));
  return all;
}

}  // namespace

std::vector<Vector> UnrolledCholesky(std::span<const Vector> a, int64_t side) {
  std::vector<Vector> factor(a.size(), a[0].Constant(0));
  Vector holds = 0 < a[0];
  for (int64_t i = 0; i < side; ++i) {
    for (int64_t j = 0; j <= i; ++j) {
      Vector rest = a[i * side + j];
      for (int64_t k = 0; k < j; ++k)
        rest = MultiplyAdd(Negate(factor[i * side + k]), factor[j * side + k], rest);
      if (i == j) holds = holds & (0 < rest) & (rest < HUGE_VAL);
      factor[i * side + j] =
          i == j ? Apply(kernels::Opcode::kSqrt, rest) : rest / factor[j * side + j];
    }
  }
  return NanUnless(holds, std::move(factor));
}

std::vector<Vector> UnrolledSolution(std::span<const Vector> triangle, std::span<const Vector> b,
                                     int64_t side, kernels::LinalgKernel::Mode mode) {
  const bool upper = mode.upper != mode.transposes;
  const int64_t columns = std::ssize(b) / side;
  std::vector<Vector> x(b.begin(), b.end());
  Vector holds = triangle[0] != 0;
  for (int64_t step = 0; step < side; ++step) {
    const int64_t i = upper ? side - 1 - step : step;
    if (i > 0) holds = holds & (triangle[i * side + i] != 0);
    for (int64_t column = 0; column < columns; ++column) {
      Vector& rest = x[i * columns + column];
      for (int64_t j = upper ? i + 1 : 0; j < (upper ? side : i); ++j)
        rest = MultiplyAdd(Negate(triangle[mode.transposes ? j * side + i : i * side + j]),
                           x[j * columns + column], rest);
      if (!mode.is_unit) rest = rest / triangle[i * side + i];
    }
  }
  return mode.is_unit ? x : NanUnless(holds, std::move(x));
}

}  // namespace lull::graph
