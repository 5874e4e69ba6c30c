// How products are cut, copied and padded for cuBLASLt and cuDNN, and the kernels that take the
// rest.
#include <array>
#include <cstdint>
#include <functional>
#include <ostream>

#include "kernels/cuda/backend.h"
#include "tests/cuda/simulator/simulator.h"
#include "tests/cuda/testing.h"

namespace lull::test {
namespace {

using Compute = std::function<Tensors()>;

struct Calls {
  int64_t cublas = 0, cudnn = 0;
  bool operator==(const Calls&) const = default;
  friend std::ostream& operator<<(std::ostream& out, const Calls& calls) {
    return out << calls.cublas << " of cuBLASLt and " << calls.cudnn << " of cuDNN";
  }
};

// Also compares the results with the CPU's.
Calls CallsOf(const Compute& compute, Tolerance tolerance) {
  clear_caches();  // A hot plan would make no calls.
  const simulator::Counters before = simulator::GetCounters();
  EXPECT_TRUE(AgreesWithCpu(compute, tolerance));
  const simulator::Counters after = simulator::GetCounters();
  return {after.cublas_calls - before.cublas_calls, after.cudnn_calls - before.cudnn_calls};
}

// For what is too large to simulate. The room that each way needs tells them apart.
int64_t ScratchBytesOf(const kernels::Kernel& kernel) {
  // The kernel has no real operands, so binding must stop before it is laid out.
  const auto stop = [](auto demands, int64_t) -> kernels::Timetable {
    throw kernels::Demand(demands[0]);
  };
  try {
    kernels::cuda::TheBackend()->Bind(0, std::array{&kernel}, {}, stop);
  } catch (const kernels::Demand& demand) {
    return demand.scratch_bytes;
  }
  throw std::logic_error("Bind asked for no timetable");
}

Tolerance ForSums(DType dtype) { return Roundings(dtype == f16 || dtype == bf16 ? 8 : 256, dtype); }

Compute Product(const Dims& a, const Dims& b, DType dtype = f32) {
  return [=] { return Tensors{matmul(Data(a, dtype), Data(b, dtype, 2))}; };
}

TEST(Cublas, TakesEveryFloatTypeAndLayout) {
  for (const DType dtype : kFloatTypes) {
    for (const Layout layout : kLayouts) {
      SCOPED_TRACE(Describe(dtype, layout));
      const auto compute = [&] {
        return Tensors{matmul(ToTensor(Sample({3, 5, 7}, dtype, -1, 1), dtype, layout),
                              ToTensor(Sample({3, 7, 9}, dtype, -1, 1, 2), dtype, layout))};
      };
      EXPECT_GE(CallsOf(compute, ForSums(dtype)).cublas, 1);
    }
  }
}

TEST(Cublas, TakesOneBatchAxisInEachCall) {
  const Tolerance tolerance = ForSums(f32);
  EXPECT_EQ(CallsOf(Product({2, 3, 4, 5}, {2, 3, 5, 6}), tolerance), Calls{1});
  EXPECT_EQ(CallsOf(Product({2, 3, 4, 5}, {5, 6}), tolerance), Calls{1});
  EXPECT_EQ(CallsOf(Product({4, 5}, {2, 3, 5, 6}), tolerance), Calls{1});
  EXPECT_EQ(CallsOf(Product({3, 4, 1, 5}, {3, 1, 5, 6}), tolerance), Calls{1});
  EXPECT_EQ(CallsOf(Product({2, 1, 4, 5}, {3, 5, 6}), tolerance), Calls{2});
  EXPECT_EQ(CallsOf(Product({70000, 1, 2}, {70000, 2, 1}), tolerance), Calls{3});
  // So many small calls would be slower than our own kernel.
  EXPECT_EQ(CallsOf(Product({9, 1, 4, 5}, {10, 5, 6}), tolerance), Calls{});
  const auto backwards = [] {
    return Tensors{matmul(flip(Data({3, 4, 5}), {0}), Data({3, 5, 6}))};
  };
  CallsOf(backwards, tolerance);
}

TEST(Cublas, TakesPaddedCopiesOfALargeProductWithOddSizes) {
  const auto compute = [] {
    return WithGradients(
        [](const Tensors& x) { return linear(x[0], x[1], x[2]); },
        {Data({1025, 515}, bf16) / 16, Data({2051, 515}, bf16, 2) / 16, Data({2051}, bf16, 3)});
  };
  EXPECT_EQ(CallsOf(compute, Roundings(2, bf16)), Calls{3});
}

TEST(Cublas, GetsPaddedLogitsAndTheirGradientWithNoCopy) {
  const auto gradients_of_loss = [] {
    const Variable x(Data({4, 256, 512}, bf16) / 16), w(Data({2051, 512}, bf16, 2) / 4);
    const Tensor loss = cross_entropy(linear(x, w), reshape(arange(1024) * 2, {4, 256})) * 1024;
    backward(loss);
    return Tensors{x.grad(), w.grad()};
  };
  EXPECT_EQ(CallsOf(gradients_of_loss, Roundings(2, bf16)), Calls{3});
  const Defaults on(Gpu());
  std::string kernels;
  for (const KernelRecord& kernel : profile([&] { eval(gradients_of_loss()); }).kernels)
    kernels += kernel.name + "\n";
  EXPECT_NE(kernels.find("matmul (1024, 2056)"), std::string::npos) << kernels;
  EXPECT_NE(kernels.find("fused (4, 256, 2056)"), std::string::npos) << kernels;
  EXPECT_EQ(kernels.find("(1024, 2051)"), std::string::npos) << kernels;
}

TEST(FewRows, ReadANarrowMatrixWhereItLies) {
  for (const DType dtype : {bf16, f16, i8}) {
    for (const int64_t rows : {1, 3, 8}) {
      const auto compute = [&] {
        const Tensor x = Data({rows, 260}), w = (Data({264, 260}, f32, 2) * 8).to(dtype);
        const Tensor turned = transpose(w).to(f32).to(dtype);
        eval({x, w, turned});
        return Tensors{linear(x, w), matmul(x, turned), transpose(linear(x * 2, w))};
      };
      EXPECT_EQ(CallsOf(compute, {2e-3, 1e-5}), Calls{}) << Describe(dtype, rows);
    }
  }
  const Defaults on(Gpu());
  const Tensor x = Data({1, 512}), w = Data({512, 512}, bf16);
  EXPECT_LT(profile([&] { eval(linear(x, w)); }).kernels.at(0).bytes, 530'000);
}

TEST(TiledProduct, TakesIntegersAndLongSums) {
  for (const DType dtype : {i32, i64}) {
    EXPECT_EQ(CallsOf(Product({2, 65, 300}, {300, 67}, dtype), kExact), Calls{});
    EXPECT_EQ(CallsOf(Product({2, 3, 5000}, {2, 5000, 2}, dtype), kExact), Calls{});
  }
}

Compute Convolving(DType dtype, const ConvOptions& options) {
  return [=] {
    return WithGradients([&](const Tensors& x) { return conv2d(x[0], x[1], x[2], options); },
                         {Data({2, 4, 8, 7}, dtype), Data({6, 4 / options.groups, 3, 2}, dtype, 2),
                          Data({6}, dtype, 3)});
  };
}

// With this much padding at its end, the image has room for more places than the other part has.
Compute ConvolvingBack(DType dtype) {
  return [=] {
    return WithGradients(
        [](const Tensors& x) {
          return conv_transpose2d(x[0], x[1], {},
                                  {.padding = 1, .dilation = 3, .output_padding = 2});
        },
        {Data({2, 3, 4, 5}, dtype), Data({3, 2, 2, 2}, dtype, 2)});
  };
}

void ExpectConvolutions(DType dtype, Calls calls) {
  SCOPED_TRACE(dtype);
  for (const ConvOptions& options :
       {ConvOptions{},
        {.stride = 3, .padding = 1},
        {.stride = {2, 1}, .padding = {0, 3}, .dilation = 2, .groups = 2}}) {
    EXPECT_EQ(CallsOf(Convolving(dtype, options), ForSums(dtype)), calls);
  }
  EXPECT_EQ(CallsOf(ConvolvingBack(dtype), ForSums(dtype)), calls);
}

TEST(Cudnn, TakesAllThreePartsOfAnyConvolution) {
  for (const DType dtype : kFloatTypes) ExpectConvolutions(dtype, {.cudnn = 3});
}

TEST(TiledProduct, TakesTheConvolutionsForWhichThereIsNoEngine) {
  IN_NEW_PROCESS({
    simulator::GetSettings().empty_heuristics = 1;
    for (const DType dtype : {f16, f64}) ExpectConvolutions(dtype, {});
  });
}

struct Heads {
  int64_t heads, key_heads, queries, keys, width = 8, value_width = 8;
};

// A result whose history is kept may be computed in f32, so this adds one that has none.
Tensors WithAndWithoutGradients(const Tensors& operands, const AttentionOptions& options,
                                double factor = 1) {
  const auto attend = [&](const Tensors& x) {
    return attention(x[0], x[1], x[2], options) * factor;
  };
  Tensors results = WithGradients(attend, operands);
  results.push_back(attend(operands));
  return results;
}

Compute Attending(const Heads& p, DType dtype, bool causal, Layout layout = Layout::contiguous) {
  return [=] {
    const auto operand = [&](const Dims& shape, uint64_t seed) {
      return ToTensor(Sample(shape, dtype, -2, 2, seed), dtype, layout);
    };
    return WithAndWithoutGradients({operand({2, p.heads, p.queries, p.width}, 1),
                                    operand({2, p.key_heads, p.keys, p.width}, 2),
                                    operand({2, p.key_heads, p.keys, p.value_width}, 3)},
                                   {.causal = causal});
  };
}

// The gradients run the first graph again.
TEST(Cudnn, TakesSixteenBitAttention) {
  EXPECT_GE(CallsOf(Attending({1, 1, 64, 64}, f16, false), ForSums(f16)).cudnn, 3);
  EXPECT_GE(CallsOf(Attending({4, 2, 64, 128, 16, 8}, f16, true), ForSums(f16)).cudnn, 3);
  for (const Layout layout : kLayouts) {
    SCOPED_TRACE(layout);
    EXPECT_GE(CallsOf(Attending({2, 2, 64, 64}, bf16, true, layout), Roundings(4, bf16)).cudnn, 3);
  }
}

TEST(Cudnn, LeavesOtherAttentionAlone) {
  EXPECT_EQ(CallsOf(Attending({1, 1, 64, 64}, f32, true), ForSums(f32)).cudnn, 0);
  for (const Heads& heads :
       {Heads{2, 1, 128, 64}, {2, 1, 64, 64, 12}, {2, 2, 64, 65}, {4, 2, 1, 64}}) {
    EXPECT_EQ(CallsOf(Attending(heads, f16, true), ForSums(f16)).cudnn, 0);
  }
}

TEST(Cudnn, PlansTheAttentionOfGpt2) {
  constexpr int64_t kHeads = 12, kLength = 1024, kWidth = 64, kRow = kHeads * kWidth;
  const auto third = [](int32_t slot, int64_t i) {
    return kernels::View{{slot, 2 * i * kRow}, bf16, {kLength * 3 * kRow, kWidth, 3 * kRow, 1}};
  };
  kernels::AttentionKernel kernel{.batch = {16},
                                  .heads = kHeads,
                                  .key_heads = kHeads,
                                  .queries = kLength,
                                  .keys = kLength,
                                  .width = kWidth,
                                  .value_width = kWidth,
                                  .causal = true,
                                  .q = third(0, 0),
                                  .k = third(0, 1),
                                  .v = third(0, 2),
                                  .scale = {1, 8},
                                  .out = {{2}, bf16, {kLength * kRow, kWidth, kRow, 1}}};
  EXPECT_LT(ScratchBytesOf(kernel), 1 << 20);
  kernel.cotangent = kernel.out;
  kernel.gradients = {third(3, 0), third(3, 1), third(3, 2)};
  // The scores' cotangents take 384 MiB, and so does a dropout's mask.
  EXPECT_NEAR(ScratchBytesOf(kernel), 400 << 20, 16 << 20);
  kernel.dropout = {{1}, {1, 16}, 0};
  EXPECT_NEAR(ScratchBytesOf(kernel), 784 << 20, 16 << 20);
  // A mask of flags takes the blocks.
  kernel.mask = {{4}, boolean, {0, 0, 0, 1}};
  EXPECT_LT(ScratchBytesOf(kernel), 100 << 20);
}

// Each head's gradients take two blocks, of five products each.
TEST(BlockedAttention, AddsUpBlocksOfRows) {
  constexpr int64_t kQueries = 90, kKeys = 1 << 16;
  const auto compute = [] {
    return WithAndWithoutGradients(
        {Data({2, kQueries, 1}, f16), Data({1, kKeys, 1}, f16, 2), Data({1, kKeys, 1}, f16, 3)},
        {.causal = true, .mask = Data({2, kQueries, 1}, f32, 4) > -1.5, .dropout = 0.25}, 256);
  };
  EXPECT_GT(CallsOf(compute, ForSums(f16)).cublas, 2 * 2 * 5);
}

}  // namespace
}  // namespace lull::test
