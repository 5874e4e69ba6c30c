// What cuDNN's attention takes: masks, dropout and kept statistics. The CPU is the reference.
#include <functional>

#include "tests/cuda/simulator/simulator.h"
#include "tests/cuda/testing.h"

namespace lull::test {
namespace {

using Options = std::function<AttentionOptions()>;
using Spoiler = std::function<Tensor(const Tensor&)>;

// The calls of cuDNN for the result and its gradients, which must agree with the CPU's.
int64_t CallsFor(const Options& options, const Spoiler& spoil = std::identity()) {
  clear_caches();
  const int64_t before = simulator::GetCounters().cudnn_calls;
  EXPECT_TRUE(AgreesWithCpu(
      [&] {
        random::seed(5);
        Tensors x = {Data({2, 4, 64, 16}, bf16), spoil(Data({2, 2, 64, 16}, bf16, 2)),
                     spoil(Data({2, 2, 64, 16}, bf16, 3))};
        eval(x);
        x = WithGradients([&](const Tensors& y) { return attention(y[0], y[1], y[2], options()); },
                          x);
        eval(x);
        return x;
      },
      Roundings(12, bf16)));
  return simulator::GetCounters().cudnn_calls - before;
}

TEST(FusedAttention, GradientsComeFromKeptStatistics) {
  EXPECT_EQ(CallsFor([] { return AttentionOptions{.causal = true}; }), 2);
}

TEST(FusedAttention, TakesDropoutWithTheCpusDraws) {
  for (const bool causal : {false, true}) {
    for (const double share : {0.1, 1.0})
      EXPECT_EQ(CallsFor([&] { return AttentionOptions{.causal = causal, .dropout = share}; }), 2);
  }
}

TEST(FusedAttention, TakesMasksWithRowsThatSeeNothing) {
  EXPECT_EQ(CallsFor([] { return AttentionOptions{.causal = true, .starts = tensor({0, 9})}; }), 2);
  EXPECT_EQ(CallsFor([] { return AttentionOptions{.dropout = 0.2, .lengths = tensor({0, 40})}; }),
            2);
  EXPECT_EQ(CallsFor([] { return AttentionOptions{.causal = true, .window = 5}; }), 2);
  EXPECT_EQ(CallsFor([] { return AttentionOptions{.mask = Data({4, 64, 64}, f32, 7) > 0}; }), 2);
}

// The rows before 9 see only keys at -1e9, beside which their statistics would be lost.
TEST(FusedAttention, LeavesAMaskOfNumbersToTheBlocks) {
  const auto padded = [] {
    return AttentionOptions{.causal = true, .mask = where(arange(64) < 9, -1e9, 0.0).to(f32)};
  };
  EXPECT_EQ(CallsFor(padded), 0);
}

TEST(FusedAttention, KeepsTheNanOfAVisibleKey) {
  const Defaults on(Gpu());
  const Tensor x = Data({1, 2, 64, 16}, bf16),
               k = updated(x, {Slice{}, Slice{}, Slice{0, 1}}, kNan);
  EXPECT_TRUE(all_of(isnan(attention(x, k, x, {.causal = true}))).item<bool>());
}

TEST(FusedAttention, HidesAMaskedNanFromItsGradientsToo) {
  const auto spoil = [](const Tensor& x) {
    return updated(x, {Slice{}, Slice{}, Slice{50, {}}}, kNan);
  };
  for (const double share : {0.0, 0.2}) {
    EXPECT_EQ(
        CallsFor([&] { return AttentionOptions{.dropout = share, .lengths = tensor({50, 7})}; },
                 spoil),
        2);
  }
}

TEST(FusedAttention, GradientsWithoutTheirForwardKernelRunItAgain) {
  EXPECT_TRUE(AgreesWithCpu(
      [] {
        random::seed(5);
        const Tensor x = watch(Data({2, 2, 64, 16}, bf16));
        const Tensor y =
            attention(x, x, x, {.causal = true, .dropout = 0.3, .starts = tensor({3, 0})});
        eval(y);
        return Tensors{gradient(sum(y), x)};
      },
      Roundings(16, bf16)));
}

TEST(FusedAttention, WritesTheGradientsOfOneProjectionSideBySide) {
  const auto pulled = [](DType dtype) {
    const Tensor x = watch(Data({2, 64, 96}, dtype));
    const auto heads = [](const Tensor& t) { return swapaxes(reshape(t, {2, 64, 2, 16}), 1, 2); };
    const auto [q, k, v] = split<3>(x, -1);
    return Tensors{gradient(sum(square(attention(heads(q), heads(k), heads(v)))), x)};
  };
  EXPECT_TRUE(AgreesWithCpu([&] { return pulled(bf16); }, Roundings(16, bf16)));
  for (const Device device : {Cpu(), Gpu()}) {
    const Defaults on(device);
    const DType native = device == Cpu() ? f32 : bf16;
    const std::vector<KernelRecord> kernels = profile([&] { eval(pulled(native)); }).kernels;
    const auto count = [&](const char* name) {
      return std::ranges::count_if(kernels,
                                   [&](auto& x) { return x.name.find(name) != x.name.npos; });
    };
    EXPECT_EQ(count("attention_gradients"), 1);
    EXPECT_EQ(count("concat"), 0);
  }
}

}  // namespace
}  // namespace lull::test
