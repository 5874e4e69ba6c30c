// eval_async.
#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <latch>

#include "tests/testing/testing.h"

namespace lull::test {
namespace {

TEST(EvalAsync, RunsWhileTheNextStepIsRecorded) {
  std::latch started(1), recorded(1);
  const auto held_up =
      custom_op({.run = [&](const KernelInputs& inputs, const KernelResult& result) {
        started.count_down();
        recorded.wait();
        std::ranges::copy(inputs[0].bytes, result.bytes.begin());
      }});
  const Tensor first = held_up({tensor({1.0, 2.0})}) * 2;
  const Future future = eval_async({first});
  started.wait();
  const Tensor second = first + 1;
  EXPECT_FALSE(future.ready());
  EXPECT_TRUE(Is(ones({2}, Device::cpu()) * 3, {3, 3}));
  recorded.count_down();
  EXPECT_TRUE(Is(future.get()[0], {2, 4}));
  EXPECT_TRUE(future.ready());
  EXPECT_FALSE(second.is_evaluated());
  EXPECT_TRUE(Is(second, {3, 5}));
}

TEST(EvalAsync, APipelineOfStepsRunsEachOnce) {
  Variable w(tensor(1.0, f64));
  std::vector<Future> losses;
  const Stats added = StatsOf([&] {
    for (int i = 0; i < 50; ++i) {
      const Step step;
      const auto [loss, slope] =
          value_and_grad([](const Tensor& x) { return x * x; })(stop_gradient(w));
      w -= 0.05 * slope;
      losses.push_back(eval_async({loss}));
    }
    losses.back().get();
  });
  EXPECT_EQ(added.flushes, 50);
  for (int i = 0; i < 50; ++i) EXPECT_TRUE(Is(losses[i].get()[0], std::pow(0.81, i)));
  EXPECT_TRUE(Is(w, std::pow(0.9, 50)));
}

TEST(EvalAsync, LeavesErrorsForGet) {
  const Future bad = eval_async({take(ones({2}), tensor(731))});
  EXPECT_ERROR(bad.get(), ValueError, "731", Line(-1));
  const Tensor large = ones({1 << 20}) * 2;
  {
    const ScopedConfig limited({.memory_limit = memory().bytes + 4096});
    EXPECT_THROW(eval_async({large}).get(), MemoryError);
  }
  EXPECT_TRUE(Is(mean(eval_async({large}).get()[0]), 2));
  EXPECT_ERROR_HERE(eval_async({Tensor()}), ValueError, "undefined");
  EXPECT_ERROR_HERE(Future().get(), ValueError, "eval_async");
}

TEST(EvalAsync, ExitWaitsForIt) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const auto exit_early = [] {
    eval_async({matmul(Stored({64, 64}), Stored({64, 64}))});
    std::exit(0);
  };
  EXPECT_EXIT(exit_early(), testing::ExitedWithCode(0), "");
}

TEST(EvalAsync, ACancelReachesExactlyOneRead) {
  const Tensor x = Stored({8});
  for (int i = 0; i < 5000; ++i) {  // The read races with the flush that the request stops.
    const Tensor y = x * 2;
    request_cancel();
    const Future future = eval_async({y});
    ASSERT_THROW(i % 2 == 0 ? void(future.get()) : eval(y), Cancelled) << i;
    ASSERT_EQ(future.get()[0].shape(), Shape{8});
    ASSERT_FALSE(withdraw_cancel()) << i;
  }
}

}  // namespace
}  // namespace lull::test
