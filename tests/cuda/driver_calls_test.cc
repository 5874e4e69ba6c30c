// What lull asks of the driver, as the simulator counts it.
#include "tests/cuda/models.h"
#include "tests/cuda/simulator/simulator.h"
#include "tests/cuda/testing.h"

namespace lull::test {
namespace {

using simulator::Counters;
using simulator::GetCounters;

class HotSteps : public testing::TestWithParam<Model> {};
INSTANTIATE_TEST_SUITE_P(Models, HotSteps, testing::ValuesIn(Models().begin(), Models().end()),
                         testing::PrintToStringParamName());

TEST_P(HotSteps, AreOneGraphLaunchAndOneWait) {
  const Defaults on(Gpu());
  Trainer trainer(GetParam());
  for (int step = 0; step < 12; ++step) {
    const Counters before = GetCounters();
    const Stats added = StatsOf([&] { trainer.Train(GetParam().batch(8, step)).item(); });
    const Counters after = GetCounters();
    if (step < 8) continue;
    EXPECT_EQ(after.graph_launches - before.graph_launches, 1);
    EXPECT_EQ(after.waits - before.waits, 1);
    EXPECT_EQ(added.gpu_waits, 1);
    EXPECT_EQ(after.kernel_launches, before.kernel_launches);
    EXPECT_EQ(after.cublas_calls + after.cudnn_calls, before.cublas_calls + before.cudnn_calls);
    EXPECT_EQ(after.allocations + after.frees, before.allocations + before.frees);
    EXPECT_EQ(after.pinned_allocations, before.pinned_allocations);
  }
}

TEST_P(HotSteps, ThatAreNeverReadKeepTheGpuFedInBoundedMemory) {
  const Defaults on(Gpu());
  Trainer trainer(GetParam());
  for (int step = 0; step < 14; ++step) trainer.Train(GetParam().batch(8, step));
  const Counters before = GetCounters();
  for (int step = 0; step < 6; ++step) {
    trainer.Train(GetParam().batch(8, step));
    EXPECT_GT(GetCounters().unfinished, 0);
  }
  EXPECT_EQ(GetCounters().graph_launches - before.graph_launches, 6);
  EXPECT_EQ(GetCounters().allocations, before.allocations);
  EXPECT_EQ(GetCounters().pinned_allocations, before.pinned_allocations);
}

TEST(Waits, OnlyAReadWaits) {
  const Defaults on(Gpu());
  const int64_t before = GetCounters().waits;
  Tensor x = from_data(std::vector<float>(64, 1), {8, 8});
  for (int i = 0; i < 5; ++i) x = Started(x * 2);
  EXPECT_EQ(GetCounters().waits, before);
  EXPECT_GT(GetCounters().unfinished, 0);
  EXPECT_EQ(x.to_vector()[63], 32);
  EXPECT_EQ(GetCounters().waits, before + 1);
}

TEST(Waits, AReadDoesNotWaitForLaterWork) {
  const Defaults on(Gpu());
  const Tensor first = Started(arange(100, f32) * 2), second = Started(arange(100, f32) * 3);
  EXPECT_EQ(first.to_vector()[99], 198);
  EXPECT_GT(GetCounters().unfinished, 0);
}

TEST(Waits, TheCpusPartOfAFlushRunsWhileTheGpusIsInFlight) {
  Variable there(zeros({100}, Gpu()));
  there += 1;
  const int64_t before = GetCounters().waits;
  EXPECT_EQ((arange(100) * 2).to_vector()[99], 198);
  EXPECT_GT(GetCounters().unfinished, 0);
  EXPECT_EQ(GetCounters().waits, before);
}

TEST(Streams, CostlyBranchesSpreadAndJoinWithOrWithoutAGraph) {
  IN_NEW_PROCESS({
    const auto run = [] {
      Tensors sums;
      for (int step = 0; step < 4; ++step) {
        const Tensor x = Data({128, 128}, f32, step) / 8;
        Tensor total = x;
        for (int branch = 1; branch <= 4; ++branch) total += matmul(tanh(matmul(x, x * branch)), x);
        eval(sums.emplace_back(total));
      }
      return sums;
    };
    EXPECT_TRUE(AgreesWithCpu(run, {1e-4, 1e-4}));
    EXPECT_GT(GetCounters().streams_used, 1);
    EXPECT_GT(GetCounters().graph_launches, 0);
  });
}

TEST(Profiles, TimeEachKernel) {
  const Defaults on(Gpu());
  const Tensor x = Data({8, 8});
  const auto kernels = profile([&] { sum(matmul(x, x)).item(); }).kernels;
  ASSERT_EQ(kernels.size(), 2);
  for (const KernelRecord& kernel : kernels) EXPECT_GT(kernel.ms, 0) << kernel.name;
}

}  // namespace
}  // namespace lull::test
