#include "tests/testing/testing.h"

namespace lull::test {
namespace {

Tensor RosenbrockResiduals(const Tensor& x) {
  const Tensor a = x[Slice{0, -1}], b = x[Slice{1, {}}];
  return concat({10 * (b - a * a), 1 - a});
}
Tensor Rosenbrock(const Tensor& x) { return sum(square(RosenbrockResiduals(x))); }

TEST(Solvers, FindTheEndOfRosenbrocksValley) {
  for (const DType dtype : {f32, f64}) {
    const Tensor start = tensor({-1.2, 1.0}, dtype);
    for (const optim::Solution& found : {optim::lbfgs(Rosenbrock, start),
                                         optim::levenberg_marquardt(RosenbrockResiduals, start)}) {
      EXPECT_TRUE(found.converged);
      EXPECT_TRUE(Is(found.x, {1, 1}, {dtype == f32 ? 1e-4 : 1e-7, 0}));
      EXPECT_LT(found.evaluations, 200);
    }
  }
}

TEST(Solvers, StepBackFromNanAndStopAtRounding) {
  const auto barrier = [](const Tensor& x) { return sum(x - 0.01 * log(x)) + 100; };
  const optim::Solution found =
      optim::lbfgs(barrier, full({2, 2}, 3, f64), {.gradient_tolerance = 0});
  EXPECT_TRUE(found.converged);
  EXPECT_TRUE(Is(found.x, {{0.01, 0.01}, {0.01, 0.01}}));
  const auto misses = [](const Tensor& x) { return log(x) - tensor({-4, -6}); };
  EXPECT_TRUE(Is(log(optim::levenberg_marquardt(misses, ones({}, f64)).x), -5));
  EXPECT_ERROR_HERE(optim::lbfgs(barrier, -ones(1)), ValueError, "start");
  EXPECT_ERROR_HERE(optim::lbfgs([](auto x) { return x; }, ones(2)), ShapeError, "one element");
}

TEST(Solvers, DoNotClaimWhatTheyHaveNotReached) {
  const Tensor start = full(10, -1.2, f64);
  EXPECT_FALSE(optim::lbfgs(Rosenbrock, start, {.max_iterations = 3}).converged);
  const auto twice = [](const optim::Solution& so_far) { return so_far.iterations < 2; };
  EXPECT_EQ(
      optim::levenberg_marquardt(RosenbrockResiduals, start, {.on_iteration = twice}).iterations,
      2);
  const auto misleading = [](const Tensor& x) {
    return 2 * stop_gradient(Rosenbrock(x)) - Rosenbrock(x);
  };
  EXPECT_FALSE(optim::lbfgs(misleading, start).converged);
  const auto backwards = [](const Tensor&) { return -eye(1); };
  EXPECT_FALSE(optim::levenberg_marquardt([](const auto& x) { return x - 3; }, ones(1),
                                          {.jacobian = backwards})
                   .converged);
  EXPECT_FALSE(
      optim::levenberg_marquardt([](const auto& x) { return where(x > 2, kNan, x - 3); }, ones(1))
          .converged);
}

TEST(Solvers, TakeAFirstStepThatRoundingDoesNotHide) {
  EXPECT_TRUE(
      Is(optim::lbfgs([](const auto& x) { return sum(square(x - 3e8)); }, full(1, 1e8)).x, {3e8}));
  EXPECT_TRUE(Is(optim::lbfgs([](const auto& x) { return sum(square(x - 1e17)); }, ones(1, f64)).x,
                 {1e17}));
}

TEST(Solvers, LeaveVariablesAtTheSolution) {
  const Variable slope(zeros({1}, f64)), offset(zeros({}, f64));
  const Tensor x = arange(0., 1., .1, f64);
  const optim::Solution found =
      optim::lbfgs([&] { return mse_loss(slope * x + offset, 3 * x - 2); }, {slope, offset});
  EXPECT_TRUE(Is(found.x, {3, -2}));
  EXPECT_TRUE(Is(offset, -2));
}

TEST(Solvers, LaterIterationsBuildNoPlan) {
  int64_t plans = 0;
  const auto note = [&](const optim::Solution& so_far) {
    if (so_far.iterations == 60) plans = stats().plans_built;
    return true;
  };
  optim::lbfgs(Rosenbrock, full(100, -1.2, f64), {.max_iterations = 200, .on_iteration = note});
  EXPECT_EQ(stats().plans_built, plans);
}

}  // namespace
}  // namespace lull::test
