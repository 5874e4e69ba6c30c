// Work that has run out of memory holds up nothing else.
#include <gtest/gtest.h>

#include <optional>

#include "lull/lull.h"
#include "tests/costs/cost.h"
#include "tests/testing/testing.h"

namespace lull::test {
namespace {

struct Model {
  Model() {
    random::seed(1);
    first.emplace(params / "first", 8, 64);
    norm.emplace(params / "norm", 64);
    adam.emplace(params.trainable());
  }

  Tensor Loss(int64_t batch, bool training = true) const {
    return mean(
        square(matmul((*norm)((*first)(cos(reshape(arange(batch * 8, f32), {batch, 8}))), training),
                      ones({64, 1}))));
  }

  Parameters params;
  std::optional<nn::Linear> first;
  std::optional<nn::BatchNorm> norm;
  std::optional<optim::Adam> adam;
};

constexpr int64_t kOversized = 4'000'000;

void ExpectSameState(const Model& a, const Model& b) {
  const NamedTensors expected = b.params.state();
  for (const auto& [name, value] : a.params.state())
    EXPECT_TRUE(Matches(value, Read(expected.at(name)))) << name;
  EXPECT_NEAR(a.Loss(16, false).item(), b.Loss(16, false).item(), 1e-3);
}

class Stalls : public testing::TestWithParam<bool> {
 protected:
  void Train(Model& model, int64_t batch) {
    std::optional<Step> step;
    if (GetParam()) step.emplace();
    model.adam->minimize(model.Loss(batch));
  }

  const ScopedConfig limited_{{.memory_limit = 64 * kMegabyte}};
};

TEST_P(Stalls, AnOversizedBatchLeavesAllAsBeforeIt) {
  Model model, unharmed;
  for (int i = 0; i < 3; ++i) Train(unharmed, 16);
  Train(model, 16);
  const int64_t nodes = memory().nodes;
  const uint64_t version = model.norm->running_mean.version();
  EXPECT_THROW(Train(model, kOversized), MemoryError);
  const Stats added = StatsOf([&] {
    for (int i = 0; i < 2; ++i) Train(model, 16);
  });
  if (GetParam()) {
    EXPECT_EQ(added.flushes, 2);
    EXPECT_EQ(added.plans_built, 0);
    EXPECT_EQ(model.norm->running_mean.version(), version + 2);
  }
  EXPECT_EQ(memory().nodes, nodes);
  ExpectSameState(model, unharmed);
}

INSTANTIATE_TEST_SUITE_P(WithAndWithoutAStep, Stalls, testing::Bool());

TEST(FailedStep, KeepsTheWritesOfASmallerTry) {
  const ScopedConfig limited({.memory_limit = 64 * kMegabyte});
  Model model, unharmed;
  unharmed.adam->minimize(unharmed.Loss(16));
  {
    const Step step;
    EXPECT_THROW(model.adam->minimize(model.Loss(kOversized)), MemoryError);
    model.adam->minimize(model.Loss(16));
  }
  ExpectSameState(model, unharmed);
}

TEST(FailedStep, KeepsItsWritesIfTheSameReadSucceedsLater) {
  Variable count(tensor(0.0));
  {
    const Step step;
    const Tensor large = arange(4 * kMegabyte, f32);
    count += 1;
    {
      const ScopedConfig limited({.memory_limit = memory().bytes + kMegabyte});
      EXPECT_THROW(eval(large), MemoryError);
    }
    eval(large);
    count += 1;
  }
  EXPECT_EQ(count.item(), 2);
}

TEST(FailedStep, DropsNoWriteFromOutsideIt) {
  const ScopedConfig limited({.memory_limit = 64 * kMegabyte});
  Variable count(tensor(0.0));
  const Step outer;
  count += 1;
  {
    const Step step;
    count += 10;
    EXPECT_THROW(eval(arange(100 * kMegabyte)), MemoryError);
  }
  count += 100;
  EXPECT_EQ(count.item(), 101);
}

TEST(FailedRead, ThatATotalDependsOnBurdensNoLaterStep) {
  const ScopedConfig limited({.memory_limit = 64 * kMegabyte});
  Model model;
  Tensor total = zeros({});
  const auto train = [&](int64_t batch) {
    const Step step;
    const Tensor loss = model.Loss(batch);
    total += loss;
    model.adam->minimize(loss);
  };
  for (int i = 0; i < 3; ++i) train(16);
  EXPECT_THROW(train(kOversized), MemoryError);
  for (int i = 0; i < 2; ++i) train(16);
  const Stats added = StatsOf([&] {
    for (int i = 0; i < 20; ++i) train(16);
  });
  EXPECT_EQ(added.flushes, 20);
  EXPECT_EQ(added.plans_built, 0);
  EXPECT_THROW(total.item(), MemoryError);
}

TEST(FailedRead, OfAVariableOutsideAllStepsLosesNoWrite) {
  Variable v(tensor(0.0));
  v += max(cumsum(ones({4 * kMegabyte}), 0));
  {
    const ScopedConfig limited({.memory_limit = memory().bytes + kMegabyte});
    for (int i = 0; i < 3; ++i) {
      EXPECT_THROW((v + 1).item(), MemoryError);
      EXPECT_EQ((tensor(1) + 1).item(), 2);
    }
  }
  EXPECT_EQ(v.item(), 4 * kMegabyte);
}

}  // namespace
}  // namespace lull::test
