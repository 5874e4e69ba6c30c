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
    EXPECT_GE(stats().gpu_fallbacks, 6);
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

// Only a cast of the bias is left to launch, under Autocast.
TEST(Libraries, RoundTheirOwnSums) {
  const Defaults on(Gpu());
  for (const DType dtype : {bf16, f16}) {
    const Tensor x = Data({16, 8}, dtype), w = Data({24, 8}, dtype, 2), bias = Data({24}, dtype, 3);
    const Tensor wide = Data({24}, f32, 4);
    eval({x, w, bias, wide, relu(linear(x, w))});
    const auto launches = [](const Tensor& y) {
      return Added(&Counters::kernel_launches, [&] { eval(y); });
    };
    const auto layer = [&](const Tensor& b) { return relu(linear(x, w, b)); };
    EXPECT_EQ(launches(layer(bias)), 0);
    EXPECT_EQ(launches(tanh(linear(x, w, bias))), 1);
    EXPECT_EQ(launches(einsum("ik,jk->ij", {x, w})), 0);
    const Autocast half(dtype);
    EXPECT_EQ(launches(layer(wide)), 1);
  }
}

TEST(Libraries, TakeVolumes) {
  const auto convolve = [] {
    return WithGradients(
        [](const Tensors& x) {
          return conv_transpose3d(x[0], x[1], x[2],
                                  {.dilation = {3, 1, 2}, .output_padding = {2, 0, 1}});
        },
        {Data({2, 8, 3, 4, 5}, f16), Data({8, 8, 2, 3, 2}, f16, 2), Data({8}, f16, 3)});
  };
  EXPECT_EQ(Added(&Counters::cudnn_calls,
                  [&] { EXPECT_TRUE(AgreesWithCpu(convolve, Roundings(64, f16))); }),
            3);
}

// The simulator ends the process at each of the faults that NVIDIA's release notes list.
TEST(Cublas, NeverSplitsASumUnevenlyWithAlgorithm66) {
  for (const int64_t k : {2048, 2049, 8193}) {
    const auto product = [k] { return Tensors{matmul(Data({16, k}), Data({k, 16}, f32, 2))}; };
    EXPECT_GT(
        Added(&Counters::cublas_calls, [&] { EXPECT_TRUE(AgreesWithCpu(product, {0.01, 0})); }), 0);
  }
}

TEST(Cublas, GetsAnAlignedBias) {
  const auto layer = [] {
    return Tensors{
        linear(Data({16, 8}, f16), Data({24, 8}, f16, 2), Data({32}, f16, 3)[Slice{1, 25}])};
  };
  EXPECT_TRUE(AgreesWithCpu(layer, Roundings(4, f16)));
}

TEST(Cublas, RunsOnOneStreamWhereThereIsTensorMemory) {
  IN_NEW_PROCESS({
    GetSettings().architecture = 100;
    const auto products = [] {
      Tensors results;
      for (const int64_t n : {128, 136, 144})
        results.push_back(relu(matmul(Data({n, n}), Data({n, n}, f32, 2))));
      eval(results);
      return results;
    };
    EXPECT_TRUE(AgreesWithCpu(products, {1e-3, 0}));
    EXPECT_EQ(GetCounters().streams_used, 1);
  });
}

TEST(Cublas, GetsNoBatchStrideOfZeroOnSm120) {
  IN_NEW_PROCESS({
    GetSettings().architecture = 120;
    EXPECT_TRUE(AgreesWithCpu(
        [] { return Tensors{matmul(Data({16, 8}), Data({3, 8, 16}, f32, 2))}; }, {1e-4, 0}));
    EXPECT_GT(GetCounters().cublas_calls, 0);
  });
}

TEST(Cudnn, ABrokenOneIsAnErrorAndNoMissingEngine) {
  for (const int status : {3005, 3006, 3008, 3009, 4001}) {
    IN_NEW_PROCESS({
      GetSettings().cudnn_plan_status = status;
      const Defaults on(Gpu());
      EXPECT_ERROR(eval(Convolution(f32)), DeviceError, "cudnnBackendFinalize");
    });
  }
}

TEST(Cudnn, AttentionsGradientsNameTheirEngineOnSm100) {
  IN_NEW_PROCESS({
    GetSettings().architecture = 100;
    const auto attend = [] {
      const Dims shape = {1, 2, 128, 64};
      return WithGradients(
          [](const Tensors& x) { return attention(x[0], x[1], x[2], {.causal = true}); },
          {Data(shape, bf16), Data(shape, bf16, 2), Data(shape, bf16, 3)});
    };
    EXPECT_TRUE(AgreesWithCpu(attend, Roundings(8, bf16)));
    EXPECT_GT(GetSettings().named_engine_calls, 0);
  });
}

TEST(Cudnn, ALaterValueThatIsNanDoesNotReachEarlierRows) {
  const auto attend = [] {
    const Tensor v =
        updated(Data({1, 4, 64, 16}, bf16, 3)[{Slice{}, Slice{0, 2}}], {0, 1, 40}, kNan);
    return Tensors{
        attention(Data({1, 4, 64, 16}, bf16), Data({1, 2, 64, 16}, bf16, 2), v, {.causal = true})};
  };
  EXPECT_GT(Added(&Counters::cudnn_calls, [&] { EXPECT_TRUE(AgreesWithCpu(attend, {0.05, 0})); }),
            0);
}

TEST(Copies, BetweenGpusDoNotPassThroughTheHost) {
  const Tensor there = Started(arange(3, {f32, Gpu(0)}).to(Gpu(1)));
  EXPECT_TRUE(Is((there + 1).to(Gpu(0)), {1, 2, 3}));
  EXPECT_EQ(GetCounters().staged_copies, 0);
}

TEST(Loops, StoreSixteenBytesWithOneInstruction) {
  const Defaults on(Gpu());
  eval(expm1(Data({4096})));
  EXPECT_TRUE(std::ranges::any_of(simulator::LoadedImages(), [](const std::string& image) {
    return image.find("StorePack(*(") != std::string::npos;
  }));
}

TEST(Libraries, AnAmpereGpuWorksToo) {
  IN_NEW_PROCESS({
    GetSettings().architecture = 86;
    EXPECT_TRUE(AgreesWithCpu([] { return Linear(bf16); }, Roundings(4, bf16)));
  });
}

}  // namespace
}  // namespace lull::test
