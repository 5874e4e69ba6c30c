// cuBLASLt and cuDNN under other settings, and on other GPUs.
#include "tests/cuda/simulator/simulator.h"
#include "tests/cuda/testing.h"

namespace lull::test {
namespace {

using simulator::Counters;
using simulator::GetCounters;
using simulator::GetSettings;

int64_t Added(int64_t Counters::*counter, const std::function<void()>& body) {
  const int64_t before = GetCounters().*counter;
  body();
  return GetCounters().*counter - before;
}

Tensors Linear(DType dtype) {
  return WithGradients([](const Tensors& x) { return linear(x[0], x[1], x[2]); },
                       {Data({16, 8}, dtype), Data({24, 8}, dtype, 2), Data({24}, dtype, 3)});
}

Tensors Convolution(DType dtype) {
  return WithGradients([](const Tensors& x) { return conv2d(x[0], x[1], {}, {.padding = 1}); },
                       {Data({2, 8, 4, 4}, dtype), Data({8, 8, 3, 3}, dtype, 2)});
}

Tensors Attention(DType dtype) {
  const Dims shape = {2, 2, 64, 16};
  return WithGradients(
      [](const Tensors& x) { return attention(x[0], x[1], x[2], {.causal = true}); },
      {Data(shape, dtype), Data(shape, dtype, 2), Data(shape, dtype, 3)});
}

TEST(Libraries, RoundToTf32OnlyByChoice) {
  const Defaults on(Gpu());
  for (const auto compute : {Linear, Convolution}) {
    const Array exact = Read(compute(f32)[0]);
    const ScopedConfig scoped({.tf32 = true});
    const Tensor rounded = compute(f32)[0];
    EXPECT_TRUE(Matches(rounded, exact, {0.02, 0}));
    EXPECT_FALSE(Matches(rounded, exact, {1e-4, 0}));
  }
}

TEST(Libraries, WithNoAlgorithmLeaveTheWorkToGeneratedKernels) {
  IN_NEW_PROCESS({
    GetSettings().empty_heuristics = 1;
    for (const auto compute : {Linear, Convolution, Attention}) {
      for (const DType dtype : {bf16, f32}) {
        EXPECT_TRUE(AgreesWithCpu([&] { return compute(dtype); },
                                  Roundings(dtype == f32 ? 256 : 4, dtype)));
      }
    }
    EXPECT_EQ(GetCounters().cublas_calls + GetCounters().cudnn_calls, 0);
  });
}

TEST(Libraries, ReluIsAnEpilogueUnlessThatDropsNan) {
  for (const int drops : {0, 1}) {
    IN_NEW_PROCESS({
      GetSettings().relu_drops_nan = drops;
      const Defaults on(Gpu());
      const Tensor x = tensor({{1.0, 2.0}, {kNan, 1.0}}), w = tensor({{1.0, 1.0}, {-1.0, -1.0}});
      const Tensor bias = tensor({1.0, 1.0});
      eval({x, w, bias});
      const Tensor y = relu(linear(x, w, bias));
      EXPECT_EQ(Added(&Counters::kernel_launches, [&] { eval(y); }), drops);
      EXPECT_TRUE(Is(y, {{4.0, 0.0}, {kNan, kNan}}));
    });
  }
}

TEST(Libraries, AnAmpereGpuWorksToo) {
  IN_NEW_PROCESS({
    GetSettings().architecture = 86;
    EXPECT_TRUE(AgreesWithCpu([] { return Linear(bf16); }, Roundings(4, bf16)));
  });
}

}  // namespace
}  // namespace lull::test
