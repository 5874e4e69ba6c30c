// One small job for each of NVIDIA's libraries. The bundle runs each first, in a process of its
// own.
#include "tests/cuda/testing.h"

namespace lull::test {
namespace {

// Each result must also have come from the library that was asked.
void ExpectAgreement(const std::function<Tensors()>& compute, Tolerance tolerance) {
  EXPECT_EQ(StatsOf([&] { EXPECT_TRUE(AgreesWithCpu(compute, tolerance)); }).gpu_fallbacks, 0);
}

TEST(Smoke, Driver) { EXPECT_TRUE(Is(tensor({1, 2, 3}).to(Gpu()).to(Cpu()), {1, 2, 3})); }

TEST(Smoke, Nvrtc) {
  ExpectAgreement([] { return Tensors{softmax(Data({9, 513}, bf16) * 2)}; }, Roundings(2, bf16));
}

// The updates share a launch, whose parameters take more than 4 KB.
TEST(Smoke, Graphs) {
  const auto train = [] {
    Variables variables;
    for (int i = 0; i < 64; ++i) variables.emplace_back(Data({8 + i}, f32, i));
    optim::Adam adam(variables);
    const Tensors slopes = [&] {
      Tensors all;
      for (int i = 0; i < 64; ++i) all.push_back(Data({8 + i}, f32, 100 + i));
      return all;
    }();
    for (int step = 0; step < 8; ++step) {
      adam.apply(slopes);
      eval(variables[0]);
    }
    return Tensors(variables.begin(), variables.end());
  };
  EXPECT_GT(StatsOf([&] { ExpectAgreement(train, {1e-5, 1e-5}); }).graph_replays, 0);
}

TEST(Smoke, Cublas) {
  ExpectAgreement(
      [] {
        return WithGradients([](const Tensors& x) { return relu(linear(x[0], x[1], x[2])); },
                             {Data({16, 32}, bf16), Data({24, 32}, bf16, 2), Data({24}, bf16, 3)});
      },
      Roundings(16, bf16));
}

TEST(Smoke, CudnnConvolution) {
  ExpectAgreement(
      [] {
        return WithGradients(
            [](const Tensors& x) { return conv2d(x[0], x[1], {}, {.padding = 1}); },
            {Data({2, 8, 4, 4}), Data({8, 8, 3, 3}, f32, 2)});
      },
      {1e-4, 1e-5});
}

void ExpectAttention(const std::function<AttentionOptions()>& options) {
  ExpectAgreement(
      [&] {
        random::seed(1);
        const Dims shape = {2, 2, 128, 64};
        return WithGradients(
            [&](const Tensors& x) { return attention(x[0], x[1], x[2], options()); },
            {Data(shape, bf16), Data(shape, bf16, 2), Data(shape, bf16, 3)});
      },
      Roundings(16, bf16));
}

TEST(Smoke, CudnnAttention) {
  ExpectAttention([] { return AttentionOptions{.causal = true}; });
}

TEST(Smoke, CudnnDropout) {
  ExpectAttention([] { return AttentionOptions{.causal = true, .dropout = 0.1}; });
}

TEST(Smoke, CudnnMask) {
  ExpectAttention([] { return AttentionOptions{.causal = true, .starts = tensor({0, 9})}; });
}

}  // namespace
}  // namespace lull::test
