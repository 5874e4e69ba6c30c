// The plan cache, the buffer pool and the switches: a repeated step does no set-up.
#include <cstdint>
#include <functional>

#include "tests/testing/testing.h"

namespace lull::test {
namespace {

struct Model {
  void Train(int step_number, int64_t batch, bool read_loss) {
    Step step;
    const Tensor images = ToTensor(Sample({batch, 20}, u8, 0, 255, step_number), u8);
    const Tensor labels = ToTensor(Sample({batch}, i64, 0, 10, step_number), i64);
    const Tensor h = relu(hidden(images / 255)) * random::bernoulli(0.9, {batch, 32});
    const Tensor loss = cross_entropy(output(h), labels);
    adam.set_learning_rate(1e-2 / (1 + step_number));
    adam.minimize(loss);
    if (read_loss) {
      EXPECT_GT(loss.item(), 0);
    }
  }

  Parameters parameters;
  nn::Linear hidden{parameters / "hidden", 20, 32}, output{parameters / "output", 32, 10};
  optim::Adam adam{parameters.trainable()};
};

// The plans that steps 5 and later build.
int64_t PlansOnceWarm(const std::function<void(int)>& body) {
  const auto run = [&](int from, int to) {
    for (int i = from; i < to; ++i) {
      Step step;
      body(i);
    }
  };
  run(0, 5);
  return StatsOf([&] { run(5, 30); }).plans_built;
}

TEST(Plans, TrainingDoesNoSetUpFromTheSixthStepOn) {
  for (int64_t batch : {16, 2048}) {  // Inline, and split across threads.
    SCOPED_TRACE(batch);
    clear_caches();
    Model model;
    const auto train = [&](int from, int to) {
      return StatsOf([&] {
        for (int i = from; i < to; ++i) model.Train(i, batch, true);
      });
    };
    const Stats cold = train(0, 5), warm = train(5, 55);
    EXPECT_GT(cold.plans_built, 0);
    EXPECT_GT(cold.system_allocations, 0);
    EXPECT_EQ(warm.plans_built, 0);
    EXPECT_EQ(warm.kernels_compiled, 0);
    EXPECT_EQ(warm.system_allocations, 0);
    EXPECT_EQ(warm.flushes, 50);
    EXPECT_EQ(warm.plan_hits, 50);
  }
}

TEST(Plans, MemoryIsFlatOverTenThousandSteps) {
  Model model;
  Variable unread_counter(tensor(0));
  Tensor unread_total = tensor(0.0);
  const auto train = [&](int from, int to) {
    reset_peak_memory();
    for (int i = from; i < to; ++i) {
      model.Train(i, 8, i % 2 == 0);
      Step step;
      unread_counter += 1;
      unread_total = unread_total + sum(model.output.bias);
    }
    return memory();
  };
  const Memory early = train(0, 100), late = train(100, 10'000);
  EXPECT_EQ(late.tensors, early.tensors);
  EXPECT_EQ(late.nodes, early.nodes);
  EXPECT_EQ(late.buffers, early.buffers);
  EXPECT_EQ(late.bytes, early.bytes);
  EXPECT_LE(late.peak_bytes, early.peak_bytes);
  EXPECT_LE(late.pooled_bytes, early.pooled_bytes);
  EXPECT_EQ(unread_counter.item(), 10'000);
}

TEST(Plans, ScalarsAndSeedsAreArguments) {
  const Tensor x = ToTensor(Iota({3}));
  const int64_t plans = PlansOnceWarm([&](int i) {
    EXPECT_TRUE(Is(x * i + full({3}, i + 0.5), {i + 0.5, 2 * i + 0.5, 3 * i + 0.5}));
    random::seed(i);
    EXPECT_LT(random::uniform({}).item(), 1);
  });
  EXPECT_EQ(plans, 0);
}

TEST(Plans, IntegerIndicesAreArguments) {
  const Tensor x = ToTensor(Iota({40, 2}));
  const int64_t plans = PlansOnceWarm([&](int i) {
    EXPECT_TRUE(Is(x[i] + 1, {2 * i + 1, 2 * i + 2}));
    EXPECT_TRUE(Is(x[{-1 - i, 1}], 79 - 2 * i));
    EXPECT_TRUE(Is(take(x, tensor(i)), {2 * i, 2 * i + 1}));
  });
  EXPECT_EQ(plans, 0);
}

TEST(Plans, SliceStartsThatVaryAreArguments) {
  const Tensor x = watch(ToTensor(Iota({40, 2})));
  const int64_t plans = PlansOnceWarm([&](int i) {
    const Tensor rows = x[Slice{i, i + 3}], total = sum(matmul(rows, ones({2, 2})));
    const Array inside =
        Generate({40, 2}, [&](const Dims& at) { return at[0] >= i && at[0] < i + 3 ? 2.0 : 0.0; });
    EXPECT_TRUE(Matches(gradient(total, x), inside));
    EXPECT_TRUE(Is(total, 24 * i + 30));
  });
  EXPECT_EQ(plans, 0);
}

TEST(Plans, StructureIsPartOfTheKey) {
  const Tensor x = tensor({{1, 2}, {3, 4}}, f32);
  for (int round = 0; round < 2; ++round) {
    EXPECT_TRUE(Is(sum(x, 0), {4, 6}));
    EXPECT_TRUE(Is(sum(x, 1), {3, 7}));
    EXPECT_TRUE(Is(pow(x[1], 2), {9, 16}));
    EXPECT_TRUE(Is(pow(x[1], 3), {27, 64}));
    EXPECT_TRUE(Is(pad(x[0], {{1, 0}}, 5), {5, 1, 2}));
    EXPECT_TRUE(Is(pad(x[0], {{0, 1}}, 5), {1, 2, 5}));
    EXPECT_TRUE(Is(pad(x[0], {{0, 1}}, 6), {1, 2, 6}));
    // Stored inputs of one shape and two layouts.
    const Tensor flipped = transpose(x);
    eval(flipped);
    EXPECT_TRUE(Is(x + 1, {{2, 3}, {4, 5}}));
    EXPECT_TRUE(Is(flipped + 1, {{2, 4}, {3, 5}}));
  }
}

TEST(Plans, CacheIsBounded) {
  const auto plans_for = [](int64_t size) {
    const Tensor x = Stored({size});
    return StatsOf([&] { eval(x + 1); }).plans_built;
  };
  clear_caches();
  for (int size = 1; size <= 400; ++size) ASSERT_EQ(plans_for(size), 1);
  for (int size = 1; size <= 400; ++size) ASSERT_EQ(plans_for(size), 0);
  for (int size = 401; size <= 3000; ++size) ASSERT_EQ(plans_for(size), 1);
  EXPECT_EQ(plans_for(3000), 0);
  EXPECT_EQ(plans_for(1), 1);
}

TEST(Plans, LargePlansThatNeverRecurDoNotPileUp) {
  const ScopedConfig scoped({.roll_loops = false});
  const auto plans_for = [](int length) {
    const Tensor w = Stored({4 + length});
    Tensor x = Stored({4 + length});
    for (int i = 0; i < 3000 + length; ++i) x = x * w;
    return StatsOf([&] { eval(x); }).plans_built;
  };
  clear_caches();
  for (int length = 0; length < 20; ++length) ASSERT_EQ(plans_for(length), 1);
  EXPECT_EQ(plans_for(19), 0);
  EXPECT_EQ(plans_for(0), 1);
  // A cycle of any length is kept from its second turn on.
  for (int length = 0; length < 20; ++length) plans_for(length);
  for (int length = 0; length < 20; ++length) EXPECT_EQ(plans_for(length), 0);
}

TEST(Plans, ACheckpointsBodyCountsTowardsItsPlansSize) {
  const ScopedConfig scoped({.roll_loops = false, .match_repeats = false});
  const Function deep = checkpoint([](const Tensor& x) {
    Tensor y = x;
    for (int i = 0; i < 2100; ++i) y = y * x;
    return y;
  });
  const auto plans_for = [&](int length) {
    const Tensor x = watch(Stored({4 + length}));
    return StatsOf([&] { eval(deep(x)); }).plans_built;
  };
  clear_caches();
  for (int length = 0; length < 12; ++length) ASSERT_EQ(plans_for(length), 1);
  EXPECT_EQ(plans_for(0), 1);
}

TEST(Plans, ReleasingThePoolKeepsThePlans) {
  eval(exp(Stored({1000})));
  EXPECT_GT(memory().pooled_bytes, 0);
  release_pool();
  EXPECT_EQ(memory().pooled_bytes, 0);
  const Tensor x = Stored({1000}, 2);
  EXPECT_EQ(StatsOf([&] { eval(exp(x)); }).plans_built, 0);
}

TEST(Plans, ClearingCachesLosesNoValue) {
  const Tensor x = ToTensor(Iota({3})), stored = x + 1, pending = x * 2;
  eval({stored, exp(Stored({1000}))});
  EXPECT_GT(memory().pooled_bytes, 0);
  clear_caches();
  EXPECT_EQ(memory().pooled_bytes, 0);
  EXPECT_TRUE(Is(stored, {1, 2, 3}));
  EXPECT_EQ(StatsOf([&] { EXPECT_TRUE(Is(pending, {0, 2, 4})); }).plans_built, 1);
}

TEST(Plans, SameBitsWhateverTheCachesHold) {
  const auto train = [](bool clear) {
    random::seed(3);
    Model model;
    for (int i = 0; i < 8; ++i) {
      if (clear) clear_caches();
      model.Train(i, 2048, false);
    }
    return Tensor(model.hidden.weight);
  };
  const Array cold = Read(train(true));
  EXPECT_TRUE(Identical(train(false), cold));
  EXPECT_TRUE(Identical(train(false), cold));
}

Stats ThreeOpsFourTimes(const Config& settings) {
  ScopedConfig scoped(settings);
  clear_caches();
  const Tensors inputs = {Stored({4096}), Stored({4096}), Stored({4096}), Stored({4096})};
  return StatsOf([&] {
    for (const Tensor& x : inputs) eval(tanh(exp(abs(x))));
  });
}

TEST(Configure, EachSwitchHasItsEffect) {
  EXPECT_EQ(ThreeOpsFourTimes({}).kernels_run, 4);
  EXPECT_EQ(ThreeOpsFourTimes({}).plans_built, 1);
  EXPECT_EQ(ThreeOpsFourTimes({.fuse = false}).kernels_run, 12);
  EXPECT_EQ(ThreeOpsFourTimes({.cache_plans = false}).plans_built, 4);
  EXPECT_EQ(ThreeOpsFourTimes({.cache_plans = false}).plan_hits, 0);
  EXPECT_EQ(ThreeOpsFourTimes({.eager = true}).flushes, 12);
}

TEST(Configure, WithoutJitNothingIsCompiled) {
  EXPECT_EQ(ThreeOpsFourTimes({.jit = false}).kernels_compiled, 0);
}

TEST(Configure, PlanOfOtherSettingsIsNotReused) {
  const Tensor x = Stored({64});
  eval(tanh(exp(x)));
  ScopedConfig unfused({.fuse = false});
  EXPECT_EQ(StatsOf([&] { eval(tanh(exp(x))); }).kernels_run, 2);
}

TEST(Configure, EagerRunsEachOpAtItsCall) {
  ScopedConfig eager({.eager = true});
  EXPECT_TRUE(exp(Stored({4})).is_evaluated());
}

TEST(Configure, RejectedSettingsChangeNothing) {
  ScopedConfig scoped({.threads = 1, .jit = false, .pending_limit = 77});
  EXPECT_ERROR(configure({.threads = -3}), ValueError, "threads", "-3");
  EXPECT_ERROR(configure({.memory_limit = -5}), ValueError, "memory_limit", "-5");
  EXPECT_ERROR(configure({.pending_limit = -7}), ValueError, "pending_limit", "-7");
  EXPECT_EQ(config().threads, 1);
  EXPECT_FALSE(config().jit);
  EXPECT_EQ(config().pending_limit, 77);
}

}  // namespace
}  // namespace lull::test
