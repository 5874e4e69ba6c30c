// Matmuls, convolutions and attention, in the types and shapes that NVIDIA's libraries take.
#include <algorithm>
#include <cmath>

#include "tests/cuda/testing.h"

namespace lull::test {
namespace {

Tensor Convolve(const Tensors& x) { return conv2d(x[0], x[1], x[2], {.stride = 2, .padding = 1}); }

// For sums of that many products of values up to 2. Sixteen-bit types round only the result.
Tolerance ForSums(double terms, DType dtype) {
  return {std::max(4 * std::sqrt(terms) * Epsilon(dtype),
                   4 * terms * Epsilon(dtype == f64 ? f64 : f32)),
          2 * Epsilon(dtype)};
}

TEST(Products, LinearWithBiasAndRelu) {
  for (const DType dtype : kFloatTypes) {
    for (const int64_t width : {7, 64}) {
      EXPECT_TRUE(AgreesWithCpu(
          [&] {
            return WithGradients([](const Tensors& x) { return relu(linear(x[0], x[1], x[2])); },
                                 {Data({3, 8, width}, dtype), Data({width + 8, width}, dtype, 2),
                                  Data({width + 8}, dtype, 3)});
          },
          ForSums(72, dtype)))
          << Describe(dtype, width);
    }
  }
}

TEST(Products, OfSlicesAtEveryAlignmentThroughOneGraph) {
  for (const DType dtype : {bf16, f32}) {
    EXPECT_TRUE(AgreesWithCpu(
        [&] {
          const Tensor x = Data({24, 24}, dtype), bias = Data({32}, dtype, 2);
          Tensors results;
          for (const int start : {0, 8, 0, 8, 1, 2, 4, 3, 5}) {
            const Slice part(start, start + 16);
            eval(
                results.emplace_back(linear(x[{part, part}], x[{Slice(0, 16), part}], bias[part])));
          }
          return results;
        },
        ForSums(16, dtype)))
        << dtype;
  }
}

TEST(Products, Convolutions) {
  for (const DType dtype : kFloatTypes) {
    EXPECT_TRUE(AgreesWithCpu(
        [&] {
          return WithGradients(Convolve, {Data({2, 8, 9, 8}, dtype), Data({16, 8, 3, 3}, dtype, 2),
                                          Data({16}, dtype, 3)});
        },
        ForSums(72, dtype)))
        << dtype;
  }
}

// 1 + 2^-16 needs more than 10 bits.
TEST(Products, KeepAllBitsOfF32UnlessTf32IsChosen) {
  const Defaults on(Gpu());
  const auto sums = [] {
    const Tensor x = full({64, 64}, 1 + 0x1p-16), y = ones({64, 64});
    eval({x, y});
    const Tensor image = conv2d(reshape(x, {1, 64, 8, 8}), reshape(y, {64, 64, 1, 1}));
    return stack({min(matmul(x, y)), min(image)});
  };
  EXPECT_TRUE(Is(sums(), {64 + 0x1p-10, 64 + 0x1p-10}, kExact));
  {
    const ScopedConfig scoped({.tf32 = true});
    EXPECT_TRUE(Is(sums(), {64, 64}, {0x1p-10, 0}));
  }
  EXPECT_TRUE(Is(sums(), {64 + 0x1p-10, 64 + 0x1p-10}, kExact));
}

TEST(Products, TakeTf32FromAutocastWithTheirGradients) {
  const Defaults on(Gpu());
  const Tensors matrices = {Data({16, 8}), Data({24, 8}, f32, 2)},
                images = {Data({2, 8, 4, 4}), Data({8, 8, 3, 3}, f32, 2)};
  // A matmul and one of its gradients, and the same of a convolution. Only their calls are guarded.
  const auto compute = [&](Tf32 mode) {
    const auto guarded = [=](const Tensors& x) {
      const Autocast fast(mode);
      return x[0].shape().rank() == 2 ? linear(x[0], x[1]) : conv2d(x[0], x[1], {}, {.padding = 1});
    };
    const Tensors a = WithGradients(guarded, matrices), b = WithGradients(guarded, images);
    return Tensors{a[0], a[2], b[0], b[1]};  // cuDNN takes no tensor cores for so few weights.
  };
  const Tensors exact = compute(Tf32::none);
  const auto rounded = [&](Tf32 mode) {
    std::string flags;
    for (size_t i = 0; const Tensor& result : compute(mode)) {
      EXPECT_TRUE(Matches(result, Read(exact[i]), {0.05, 0}));
      flags += Matches(result, Read(exact[i++]), {1e-4, 0}) ? '0' : '1';
    }
    return flags;
  };
  EXPECT_EQ(rounded(Tf32::convolutions), "0011");
  EXPECT_EQ(rounded(Tf32::all), "1111");
  const Autocast fast(Tf32::all), off(bf16, false);
  EXPECT_TRUE(Matches(linear(matrices[0], matrices[1]), Read(exact[0]), kExact));
}

struct AttentionCase {
  DType dtype;
  int64_t key_heads, queries, keys;
  bool causal;
};

TEST(Products, AttentionInSixteenBits) {
  for (const AttentionCase& own :
       {AttentionCase{bf16, 2, 64, 64, true}, {f16, 2, 24, 40, false}, {bf16, 1, 24, 72, true}}) {
    EXPECT_TRUE(AgreesWithCpu(
        [&] {
          const Dims keys = {2, own.key_heads, own.keys, 16};
          return WithGradients(
              [&](const Tensors& x) { return attention(x[0], x[1], x[2], {.causal = own.causal}); },
              {Data({2, 2, own.queries, 16}, own.dtype), Data(keys, own.dtype, 2),
               Data(keys, own.dtype, 3)});
        },
        Roundings(4, own.dtype)))
        << Describe(own.dtype, own.key_heads, own.queries, own.keys, own.causal);
  }
}

}  // namespace
}  // namespace lull::test
