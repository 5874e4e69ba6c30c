// Learning-rate schedules. The expected rates are those of PyTorch 2.14's schedulers.
#include "tests/testing/testing.h"

namespace lull::test {
namespace {

using namespace optim;

void ExpectRates(const Schedule& schedule, const Values& rates) {
  for (int64_t step = 0; step < std::ssize(rates); ++step) {
    EXPECT_NEAR(schedule(step), rates[step], 1e-8 * rates[step]) << "at step " << step;
  }
}

TEST(Schedules, Decays) {
  ExpectRates(constant_rate(2), {2, 2, 2});
  ExpectRates(linear_decay(2, 3, 0.5), {2, 1.5, 1, 0.5, 0.5});
  ExpectRates(cosine_decay(2, 5, 0.5), {2, 1.85676275, 1.48176275, 1.01823725, 0.643237254, 0.5});
  ExpectRates(exponential_decay(2, 0.9), {2, 1.8, 1.62, 1.458});
  ExpectRates(step_decay(2, 2), {2, 2, 0.2, 0.2, 0.02});
  ExpectRates(milestone_decay(2, {3, 1, 3}, 0.5), {2, 1, 1, 0.25, 0.25});
}

TEST(Schedules, WarmUp) {
  ExpectRates(warm_up(3, cosine_decay(2, 4), 0.1),
              {0.2, 0.8, 1.4, 2, 1.70710678, 1, 0.292893219, 0});
}

TEST(Schedules, OneCycle) {
  ExpectRates(one_cycle(2, 9), {0.08, 1.30271647, 1.98883087, 1.79713332, 1.41128946, 0.925274205,
                                0.457459906, 0.12178594, 8e-06});
  ExpectRates(one_cycle(2, 6, {.rising = 0.5, .start_divisor = 4, .final_divisor = 10}),
              {0.5, 1.25, 2, 1.5125, 0.5375, 0.05});
}

// PyTorch rises again, throws or divides by zero at these.
TEST(Schedules, EndsAndPhasesWithoutSteps) {
  EXPECT_EQ(cosine_decay(2, 5, 0.5)(8), 0.5);
  EXPECT_DOUBLE_EQ(one_cycle(2, 9)(INT64_MAX), 8e-6);
  EXPECT_EQ(one_cycle(2, 2, {.rising = 0.5})(0), 2);
  ExpectRates(warm_up(2, constant_rate(2)), {0, 1, 2, 2});
  ExpectRates(warm_up(0, linear_decay(2, 2)), {2, 1, 0});
}

TEST(Schedules, BadArguments) {
  EXPECT_ERROR_HERE(constant_rate(-1), ValueError, "constant_rate", "-1");
  EXPECT_ERROR_HERE(linear_decay(1, 0), ValueError, "linear_decay", "steps", "0");
  EXPECT_ERROR_HERE(cosine_decay(1, 5, kNan), ValueError, "final_rate");
  EXPECT_ERROR_HERE(exponential_decay(1, -0.5), ValueError, "exponential_decay", "factor");
  EXPECT_ERROR_HERE(step_decay(1, 0), ValueError, "period");
  EXPECT_ERROR_HERE(milestone_decay(1, {2, -3}), ValueError, "milestone", "-3");
  EXPECT_ERROR_HERE(warm_up(5, nullptr), ValueError, "empty");
  EXPECT_ERROR_HERE(one_cycle(1, 10, {.rising = 30}), ValueError, "rising", "30");
  EXPECT_ERROR_HERE(cosine_decay(1, 5)(-2), ValueError, "cosine_decay", "-2");
}

TEST(Schedules, NewRateBuildsNoPlan) {
  const Variable w(tensor({1.0, 2.0}));
  AdamW adam({w});
  // The rates include 0 and 1, which an op might treat specially.
  const Schedule rate = warm_up(5, cosine_decay(1, 5));
  const auto train = [&](int first, int last) {
    for (int i = first; i < last; ++i) {
      const Step step;
      adam.set_learning_rate(rate(i));
      adam.minimize(sum(w * w));
    }
  };
  train(0, 3);
  const Stats added = StatsOf([&] { train(3, 12); });
  EXPECT_EQ(added.plans_built, 0);
  EXPECT_EQ(added.plan_hits, 9);
}

}  // namespace
}  // namespace lull::test
