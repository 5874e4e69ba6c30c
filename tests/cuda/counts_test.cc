// Holds the counts of full-size workloads, which the simulator plans and does not compute.
#include "bench/gpu_counts/counts.h"

#include "tests/cuda/simulator/simulator.h"
#include "tests/cuda/testing.h"

namespace lull::test {
namespace {

using bench::count_on_gpu;
using bench::GpuCounts;

TEST(Counts, OfTrainingGpt2) {
  const GpuCounts plain = count_on_gpu("training");
  EXPECT_LE(plain.launches, 425);
  EXPECT_LE(plain.bytes, 54e9);
  EXPECT_LE(plain.peak_bytes, 9.1e9);
  EXPECT_EQ(plain.graph_launches, 1);
  EXPECT_EQ(plain.plans, 0);
  for (const char* variant : {"training with dropout", "training with padding"}) {
    const GpuCounts counts = count_on_gpu(variant);
    EXPECT_LE(counts.launches, plain.launches * 11 / 10) << variant;
    EXPECT_LE(counts.peak_bytes, 10e9) << variant;
  }
}

TEST(Counts, OfTheLossAreThreePassesOverTheLogits) {
  const GpuCounts counts = count_on_gpu("loss");
  EXPECT_LE(counts.bytes - counts.product_bytes, 6e9);
  EXPECT_LE(counts.launches, 25);
}

TEST(Counts, OfAnUpdateAreAtTheFloor) {
  const GpuCounts counts = count_on_gpu("update");
  EXPECT_LE(counts.launches, 2);
  EXPECT_NEAR(counts.bytes / counts.floor_bytes, 1, 0.01);
}

TEST(Counts, OfLongAttentionStayWithCudnn) {
  const GpuCounts counts = count_on_gpu("attention's gradients");
  // The forward pass takes two, and the gradients five.
  EXPECT_LE(counts.launches, 7);
  EXPECT_GE(counts.bytes, counts.floor_bytes);
}

TEST(Counts, ATokenIsOneGraphLaunch) {
  const GpuCounts counts = count_on_gpu("decoding");
  EXPECT_EQ(counts.graph_launches, 1);
  EXPECT_EQ(counts.plans, 0);
  EXPECT_LE(counts.launches, 150);
  EXPECT_NEAR(counts.bytes / counts.floor_bytes, 1, 0.1);
}

TEST(Counts, TopkDoesNotSortTheRow) {
  const Tensor logits = random::normal({50257}, Gpu());
  eval(logits);
  const auto launches = [](const Tensor& x) {
    const int64_t before = simulator::GetCounters().kernel_launches;
    eval(x);
    return simulator::GetCounters().kernel_launches - before;
  };
  EXPECT_LE(launches(topk(logits, 8).indices), 6);
  EXPECT_GE(launches(argsort(logits)), 11);
}

}  // namespace
}  // namespace lull::test
