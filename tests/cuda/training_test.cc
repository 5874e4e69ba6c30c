// Small models train on a GPU as on the CPU, and a hot step is one graph and one wait.
#include <vector>

#include "gmock/gmock.h"
#include "tests/cuda/models.h"
#include "tests/cuda/testing.h"

namespace lull::test {
namespace {

constexpr int kBatch = 8, kWarmSteps = 8, kSteps = 14;

using Batches = std::function<Batch(int step)>;

class Training : public testing::TestWithParam<Model> {
 protected:
  static Batches SameBatch() {
    return [batch = GetParam().batch(kBatch, 1)](int) { return batch; };
  }
  static Batches NewBatches() {
    return [](int step) { return GetParam().batch(kBatch, step); };
  }
  static Batches MovingSlice() {
    return [all = GetParam().batch(kBatch + 3 * kSteps, 1)](int step) {
      const Slice rows(3 * step, 3 * step + kBatch);
      return Batch{all.inputs[rows], all.labels[rows]};
    };
  }

  // The losses, which are held and read only at the end, and then the weights.
  static Tensors Run(const Batches& batches, bool autocast = false) {
    Trainer trainer(GetParam(), autocast);
    Tensors results;
    for (int step = 0; step < kSteps; ++step) results.push_back(trainer.Train(batches(step)));
    for (const auto& [name, value] : trainer.parameters.state()) results.push_back(value);
    return results;
  }

  static void ExpectHotSteps(const Batches& batches, bool autocast, bool holds_losses) {
    Trainer trainer(GetParam(), autocast);
    Tensors held;
    for (int step = 0; step < kSteps; ++step) {
      const Stats added = StatsOf([&] {
        const Tensor loss = trainer.Train(batches(step));
        EXPECT_GT(loss.item(), 0);
        if (holds_losses) held.push_back(loss);
      });
      if (step < kWarmSteps) continue;
      SCOPED_TRACE(Describe("step", step, "autocast", autocast, "holds", holds_losses));
      EXPECT_EQ(added.graph_replays, 1);
      EXPECT_LE(added.gpu_waits, 1);  // A real GPU may be done before the read.
      EXPECT_EQ(added.plans_built, 0);
      EXPECT_EQ(added.kernels_compiled, 0);
      EXPECT_LE(added.system_allocations, holds_losses ? 1 : 0);
    }
  }
};
INSTANTIATE_TEST_SUITE_P(Models, Training, testing::ValuesIn(Models().begin(), Models().end()),
                         testing::PrintToStringParamName());

TEST_P(Training, MatchesTheCpu) {
  for (const auto batches : {SameBatch, NewBatches, MovingSlice}) {
    EXPECT_TRUE(AgreesWithCpu([&] { return Run(batches()); }, {2e-4, 2e-4}));
  }
}

// Adam turns a rounding of a small gradient into a whole step, so only the losses stay close.
TEST_P(Training, LearnsAsTheCpuDoesUnderAutocast) {
  const auto losses = [] {
    Tensors results = Run(SameBatch(), /*autocast=*/true);
    results.resize(kSteps);
    EXPECT_LT(results.back().item(), 0.7 * results.front().item());
    return results;
  };
  EXPECT_TRUE(AgreesWithCpu(losses, {0.02, 0.02}));
}

TEST_P(Training, AHotStepIsOneGraph) {
  const Defaults on(Gpu());
  for (const auto batches : {SameBatch, NewBatches, MovingSlice}) {
    SCOPED_TRACE(batches == SameBatch ? "same" : batches == NewBatches ? "new" : "moving");
    ExpectHotSteps(batches(), /*autocast=*/false, /*holds_losses=*/false);
  }
  ExpectHotSteps(NewBatches(), /*autocast=*/true, /*holds_losses=*/false);
  ExpectHotSteps(NewBatches(), /*autocast=*/false, /*holds_losses=*/true);
}

// Only past that many steps does the host wait, for the oldest, which keeps its inputs alive.
TEST_P(Training, MinimizeAloneRunsAheadWithNoWait) {
  constexpr int kStepsAhead = 4;
  const Defaults on(Gpu());
  Trainer trainer(GetParam());
  const Batches batches = NewBatches();
  for (int step = 0; step < kWarmSteps; ++step) trainer.Train(batches(step)).item();
  const Stats added = StatsOf([&] {
    for (int step = 0; step < kStepsAhead; ++step) trainer.Train(batches(step));
  });
  EXPECT_EQ(added.gpu_waits, 0);
  EXPECT_EQ(added.graph_replays, kStepsAhead);
}

TEST_P(Training, ReplaysChangeNoBit) {
  const Defaults on(Gpu());
  const Tensors replayed = Run(NewBatches());
  const ScopedConfig scoped({.cache_plans = false});
  Tensors launched;
  EXPECT_EQ(StatsOf([&] { launched = Run(NewBatches()); }).graph_replays, 0);
  for (size_t i = 0; i < launched.size(); ++i)
    EXPECT_TRUE(Identical(replayed[i], Read(launched[i])));
}

TEST_P(Training, AReplayFollowsTheLearningRateAndSparesHeldWeights) {
  const auto run = [] {
    Trainer trainer(GetParam());
    const Batch batch = GetParam().batch(kBatch, 1);
    Tensors held;
    for (int step = 0; step < kSteps; ++step) {
      trainer.optimizer.set_learning_rate(0.01 / (1 + step));
      trainer.Train(batch);
      if (step % 5 == 4) held.push_back(trainer.parameters.trainable()[0].value());
    }
    held.push_back(trainer.parameters.trainable()[0].value());
    return held;
  };
  EXPECT_TRUE(AgreesWithCpu(run, {2e-4, 2e-4}));
}

// The trainable weights, the moments and the step counts.
std::vector<std::vector<double>> StateOf(const Trainer& trainer) {
  std::vector<std::vector<double>> state;
  for (const Variable& weight : trainer.parameters.trainable())
    state.push_back(weight.to_vector<double>());
  for (const auto& [name, value] : trainer.optimizer.state())
    state.push_back(value.to_vector<double>());
  return state;
}

Batch WithBadLabel(Batch batch) {
  std::vector<int> labels = batch.labels.to_vector<int>();
  labels[3] = 77;
  batch.labels = from_data(labels, batch.labels.shape());
  return batch;
}

TEST_P(Training, ABadLabelChangesNothingAndThrowsAtTheRead) {
  const Defaults on(Gpu());
  Trainer trainer(GetParam());
  const Batch good = GetParam().batch(kBatch, 1), bad = WithBadLabel(good);
  // Before the plan is a graph, and after.
  for (const int steps : {1, kWarmSteps}) {
    for (int step = 0; step < steps; ++step) trainer.Train(good).item();
    const auto before = StateOf(trainer);
    const Tensor loss = trainer.Train(bad);
    EXPECT_ERROR(loss.item(), ValueError, "cross_entropy", "77");
    EXPECT_ERROR(loss.item(), ValueError, "cross_entropy", "77");
    EXPECT_EQ(StateOf(trainer), before);
    EXPECT_GT(trainer.Train(good).item(), 0);
    EXPECT_NE(StateOf(trainer), before);
  }
}

TEST_P(Training, ABadLabelThatIsNotReadThrowsAtALaterCallOfTheOptimizer) {
  constexpr int kMostStepsAhead = 5;
  const Defaults on(Gpu());
  Trainer trainer(GetParam());
  const Batch good = GetParam().batch(kBatch, 1), bad = WithBadLabel(good);
  for (int step = 0; step < kWarmSteps; ++step) trainer.Train(good);
  const auto before = StateOf(trainer);
  trainer.Train(bad);
  const auto carry_on = [&] {
    for (int step = 0; step < kMostStepsAhead; ++step) trainer.Train(good);
  };
  EXPECT_ERROR(carry_on(), ValueError, "cross_entropy", "77");
  EXPECT_EQ(StateOf(trainer), before);
  EXPECT_GT(trainer.Train(good).item(), 0);
}

TEST_P(Training, StepsThatRanAheadOfABadLabelAreDroppedWhole) {
  const Defaults on(Gpu());
  const Batches batches = NewBatches();
  const auto run = [&](bool stumbles, bool holds_weights) {
    Trainer trainer(GetParam());
    for (int step = 0; step < kWarmSteps; ++step) trainer.Train(batches(step));
    if (stumbles) {
      // Held weights cannot be overwritten, so the failed step has new buffers with no value.
      const NamedTensors held = holds_weights ? trainer.parameters.state() : NamedTensors();
      Tensors losses = {trainer.Train(WithBadLabel(batches(0)))};
      try {
        for (int step = 0; step < 2; ++step) losses.push_back(trainer.Train(batches(step)));
      } catch (const ValueError& error) {  // A real GPU may have answered already.
        EXPECT_THAT(error.what(), testing::HasSubstr("77"));
      }
      for (const Tensor& loss : losses) EXPECT_ERROR(loss.item(), ValueError, "77");
    }
    random::seed(2);  // The dropped steps have used up draws.
    for (int step = 0; step < 3; ++step) trainer.Train(batches(step));
    return StateOf(trainer);
  };
  const auto smooth = run(/*stumbles=*/false, false);
  EXPECT_EQ(run(/*stumbles=*/true, /*holds_weights=*/false), smooth);
  EXPECT_EQ(run(/*stumbles=*/true, /*holds_weights=*/true), smooth);
}

TEST_P(Training, RunningAheadChangesNoBitAndTakesNoMoreMemory) {
  const Defaults on(Gpu());
  const auto run = [](bool reads) {
    Trainer trainer(GetParam());
    const Batches batches = SameBatch();
    for (int step = 0; step < kSteps; ++step) {
      const Tensor loss = trainer.Train(batches(step));
      if (reads || step < 2) loss.item();
      if (step == 1) reset_peak_memory();
    }
    const int64_t peak = memory(Gpu()).peak_bytes;
    return std::pair(StateOf(trainer), peak);
  };
  const auto [state, peak] = run(/*reads=*/true);
  const auto [state_ahead, peak_ahead] = run(/*reads=*/false);
  EXPECT_EQ(state_ahead, state);
  EXPECT_LE(peak_ahead, peak + 64);  // The losses.
}

}  // namespace
}  // namespace lull::test
