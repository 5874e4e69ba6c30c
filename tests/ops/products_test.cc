// Products against loops in f64, at sizes on both sides of each choice of method, block and tile.
#include <cmath>
#include <functional>
#include <random>
#include <string>
#include <utility>
#include <vector>

#include "tests/testing/guarded.h"
#include "tests/testing/testing.h"

namespace lull::test {
namespace {

// Whole numbers make every sum exact, so that one missing term shows. Bytes have their full range.
Array Factors(const Dims& shape, DType dtype, uint64_t seed) {
  const double most = dtype == i8 || dtype == u8 ? 127 : 3;
  return dtype == boolean ? Sample(shape, i32, 0, 1.9, seed)
                          : Sample(shape, dtype == u8 ? u8 : i32, -most, most, seed);
}

Array Times(const Array& a, const Array& b) {
  const int64_t m = a.shape[0], k = a.shape[1], n = b.shape[1];
  Array c{{m, n}, Values(m * n)};
  for (int64_t i = 0; i < m; ++i) {
    for (int64_t at = 0; at < k; ++at) {
      const double factor = a.data[i * k + at], *row = &b.data[at * n];
      double* sums = &c.data[i * n];
      for (int64_t j = 0; j < n; ++j) sums[j] += factor * row[j];
    }
  }
  return c;
}

// It ends at a page that cannot be read.
Tensor Operand(const Array& x, DType dtype, bool by_columns) {
  const Tensor rows = ToTensor(x, dtype);
  return by_columns ? transpose(Guarded(transpose(rows), true)) : Guarded(rows, true);
}

struct Types {
  DType a, b, result;
};
constexpr Types kTypes[] = {
    {f32, f32, f32}, {f64, f64, f64}, {bf16, bf16, f32}, {f16, f16, f32}, {f32, bf16, f32},
    {f16, f32, f32}, {f32, i8, f32},  {i8, i8, i32},     {u8, i8, i32},   {i8, u8, i32},
    {u8, u8, i32},   {i32, i32, i32}, {i32, i8, i32},    {i64, i64, i64}, {boolean, bf16, f32},
    {f32, f32, f64}, {f64, f32, f64}, {bf16, bf16, f64}, {f16, f64, f64}, {f64, f16, f64},
    {i32, i32, f64}, {f64, i8, f64},  {u8, u8, f64},     {i32, i32, i64}, {i64, i8, i64},
    {u8, i32, i64}};

// `layouts` has a bit for each of the four ways in which the two may lie.
void ExpectMultiplies(int64_t m, int64_t n, int64_t k, const Types& types, int layouts = 15) {
  const Array a = Factors({m, k}, types.a, 1), b = Factors({k, n}, types.b, 2),
              expected = Times(a, b);
  for (int layout = 0; layout < 4; ++layout) {
    if ((layouts >> layout & 1) == 0) continue;
    const Tensor c = matmul(Operand(a, types.a, layout % 2 == 1), Operand(b, types.b, layout >= 2),
                            types.result);
    ASSERT_TRUE(Matches(c, types.result, expected))
        << Describe(m, "by", n, "from", k, types.a, types.b, "layout", layout);
  }
}

TEST(Matmul, SmallSizesInEveryTypeAndLayout) {
  std::mt19937 stream(1);
  const auto any_of = [&](const Dims& sizes) { return sizes[stream() % sizes.size()]; };
  for (const Types& types : kTypes) {
    for (int i = 0; i < 40; ++i) {
      ExpectMultiplies(any_of({1, 2, 3, 4, 5, 6, 7, 8, 9, 13, 16, 17, 33, 97}),
                       any_of({1, 2, 3, 4, 7, 8, 9, 15, 16, 17, 31, 33, 48, 49, 64, 65, 81, 130}),
                       any_of({1, 2, 3, 5, 16, 31, 32, 33, 63, 64, 65, 127, 130, 200}), types);
    }
  }
}

TEST(Matmul, LongSums) {
  for (const Types& types : {kTypes[0], kTypes[1], kTypes[2], kTypes[3], kTypes[7], kTypes[10],
                             kTypes[15], kTypes[23]}) {
    for (const Dims& x : {Dims{20, 70, 385},
                          {9, 5, 769},
                          {65, 17, 1537},
                          {40, 130, 2100},
                          {1, 1, 40'001},
                          {3, 5, 12'300},
                          {7, 2, 33'000},
                          {2, 200, 3001}})
      ExpectMultiplies(x[0], x[1], x[2], types, x[0] * x[1] > 1000 ? 0b0110 : 15);
  }
}

TEST(Matmul, ManyTiles) {
  for (const Types& types : {kTypes[0], kTypes[2], kTypes[7]}) {
    for (const Dims& x : {Dims{700, 70, 19},
                          {30, 2100, 70},
                          {1, 7000, 40},
                          {8, 1100, 140},
                          {9000, 3, 5},
                          {2000, 2, 70},
                          {530, 140, 130}})
      ExpectMultiplies(x[0], x[1], x[2], types, x[0] * x[1] > 30'000 ? 0b1001 : 15);
  }
  ExpectMultiplies(70, 600, 1100, kTypes[0], 0b0110);
}

TEST(Matmul, BatchesOfTinyMatrices) {
  for (const Types& types :
       {kTypes[0], kTypes[1], kTypes[2], kTypes[7], kTypes[13], kTypes[17], kTypes[23]}) {
    for (const Dims& x : {Dims{15, 3, 3, 3},
                          {16, 3, 3, 3},
                          {700, 4, 4, 4},
                          {67, 1, 1, 64},
                          {67, 1, 1, 65},
                          {130, 8, 8, 8},
                          {33, 9, 8, 2},
                          {99, 11, 2, 5},
                          {70, 2, 7, 1}}) {
      const Array a = Factors({x[0], x[1], x[3]}, types.a, 1),
                  b = Factors({x[0], x[3], x[2]}, types.b, 2);
      const Tensor left = Guarded(ToTensor(a, types.a), true),
                   right = Guarded(ToTensor(b, types.b), true);
      SCOPED_TRACE(Describe(ToString(x), types.a));
      EXPECT_TRUE(Matches(matmul(left, right, types.result), types.result, MatMul(a, b, Dot)));
      const Tensor turned = swapaxes(Guarded(swapaxes(right, 1, 2), true), 1, 2);
      EXPECT_TRUE(
          Matches(matmul(left[0], turned, types.result), MatMul(Take(a, {0}, 0), b, Dot), kExact));
      EXPECT_TRUE(
          Matches(matmul(flip(left, 0), right, types.result), MatMul(Flip(a, 0), b, Dot), kExact));
    }
  }
}

TEST(Matmul, WhatIsNotFiniteReachesOnlyItsOwnSums) {
  for (const DType dtype : {f32, f64, bf16, f16}) {
    for (const Dims& x : {Dims{3, 9, 45}, {20, 37, 45}, {70, 3, 71}}) {
      Array a = Factors({x[0], x[2]}, dtype, 1), b = Factors({x[2], x[1]}, dtype, 2);
      // One lies where the last vector of a dot overlaps the one before.
      a.data[x[2] - 15] = kInf;
      a.data.back() = kNan;
      b.data[(x[2] - 14) * x[1] + 1] = -kInf;
      for (int layout = 0; layout < 4; ++layout) {
        EXPECT_TRUE(
            Matches(matmul(Operand(a, dtype, layout % 2 == 1), Operand(b, dtype, layout >= 2)),
                    dtype, RoundTo(Times(a, b), dtype)))
            << Describe(ToString(x), dtype, layout);
      }
    }
  }
}

TEST(Matmul, EmptyOperands) {
  for (const Types& types : kTypes) {
    const auto product = [&](int64_t m, int64_t n, int64_t k) {
      return matmul(zeros({m, k}, types.a), zeros({k, n}, types.b), types.result) + 1;
    };
    EXPECT_TRUE(Matches(product(2, 3, 0), types.result, {{2, 3}, Values(6, 1)}));
    EXPECT_TRUE(Matches(product(0, 3, 4), types.result, {{0, 3}, {}}));
    EXPECT_TRUE(Matches(product(2, 0, 4), types.result, {{2, 0}, {}}));
  }
}

TEST(ResultType, CopiesNoOperandWider) {
  for (const Types& types : kTypes) {
    const Tensor a = ToTensor(Factors({40, 50}, types.a, 1), types.a),
                 b = ToTensor(Factors({40, 50}, types.b, 2), types.b);
    const auto image = [](const Tensor& x) { return reshape(x, {40, 1, 5, 10}); };
    eval({a, b});
    if (a.device() != Device::cpu()) continue;
    const auto in_loop = [&](const Tensors&, const Tensors& now) {
      return LoopResult{.states = {matmul(now[0] + linear(a, b, {}, types.result), b,
                                          types.result)[{ellipsis, Slice{0, 40}}]}};
    };
    for (const Tensor& y :
         {linear(a, b, {}, types.result), einsum("ik,jk->ij", {a, b}, types.result),
          conv2d(image(a), image(b), {}, {.dtype = types.result}),
          scan(in_loop, {zeros({3})}, {zeros({40, 40}, types.result)}).states[0]})
      EXPECT_EQ(explain({y}).find("cast"), std::string::npos) << explain({y});
  }
}

TEST(ResultType, KeepsWhatTheOperandsTypeWouldLose) {
  const Tensor bytes = full({2, 300}, -128, i8);
  const Array sums{{2, 2}, Values(4, 300 * 128 * 128)};
  EXPECT_TRUE(Matches(matmul(bytes, transpose(bytes), i32), i32, sums));
  EXPECT_TRUE(Matches(linear(bytes, bytes, {}, i32), i32, sums));
  EXPECT_TRUE(Matches(einsum("ik,jk->ij", {bytes, bytes}, i32), i32, sums));
  const Tensor image = reshape(bytes, {2, 3, 10, 10});
  EXPECT_TRUE(Matches(conv2d(image, image, {}, {.dtype = i32}), i32, {{2, 2, 1, 1}, sums.data}));
  EXPECT_TRUE(Matches(linear(bytes, bytes, tensor({1, 2}).to(i32), i32) - tensor({1, 2}).to(i32),
                      i32, sums));

  EXPECT_TRUE(Matches(matmul(full({257}, 1, bf16), full({257}, 1, bf16), f32), f32, {{}, {257}}));
  EXPECT_TRUE(
      Matches(matmul(full({2}, 1 << 20, i32), full({2}, 1 << 20, i32), i64), i64, {{}, {0x1p41}}));
  EXPECT_TRUE(
      Matches(matmul(tensor({1.0, 0x1p-30}), tensor({1.0, 1.0}), f64), f64, {{}, {1 + 0x1p-30}}));
  EXPECT_TRUE(Matches(matmul(full({257}, 1), full({257}, 1), bf16), bf16, {{}, {256}}));
  const Autocast half(bf16);
  EXPECT_TRUE(Matches(matmul(full({257}, 1.001), full({257}, 1), f32), f32, {{}, {257}}));
}

TEST(ResultType, GradientsHaveTheOperandsTypes) {
  const Array a = Factors({5, 40}, bf16, 1), b = Factors({40, 9}, bf16, 2),
              seed = Factors({5, 9}, f32, 3);
  const Tensors inputs = {watch(ToTensor(a, bf16)), watch(ToTensor(b, bf16))};
  const Tensors got =
      gradients(matmul(inputs[0], inputs[1], f32), inputs, {.seed = ToTensor(seed)});
  EXPECT_TRUE(Matches(got[0], bf16, Times(seed, Transpose(b, {1, 0}))));
  EXPECT_TRUE(Matches(got[1], bf16, Times(Transpose(a, {1, 0}), seed)));
}

Array Relu(const Array& x) {
  return Map(x, [](double v) { return std::max(v, 0.0); });
}

TEST(Epilogue, RunsOnEachTile) {
  for (const Dims& x :
       {Dims{1, 70, 40}, {5, 9, 3}, {300, 200, 30}, {20, 24, 5000}, {600, 1100, 8}, {40, 1, 100}}) {
    SCOPED_TRACE(ToString(x));
    const Array a = Factors({x[0], x[2]}, f32, 1), b = Factors({x[2], x[1]}, f32, 2);
    const Array bias = Factors({x[1]}, f32, 3), scale = Factors({x[0], 1}, f32, 4),
                other = Factors({x[0], x[1]}, f32, 5);
    const Array sums = Times(a, b);
    const Array expected =
        Relu(Zip(Zip(Zip(sums, bias, std::plus()), scale, std::multiplies()), other, std::plus()));
    const Tensors in = {ToTensor(a), ToTensor(b), ToTensor(bias), ToTensor(scale),
                        ToTensor(other, bf16)};
    eval(in);
    const auto finish = [&](const Tensor& product) {
      return relu((product + in[2]) * in[3] + in[4]);
    };

    const Tensor alone = finish(matmul(in[0], in[1]));
    EXPECT_EQ(StatsOf([&] { eval(alone); }).kernels_run, 1);
    EXPECT_TRUE(Matches(alone, expected, kExact));

    const Tensor product = matmul(in[0], in[1]), both = finish(product);
    const Tensor by_column = sum(both.to(f64), 0), by_row = max(both, 1), total = sum(both.to(f64));
    eval({product, both, by_column, by_row, total});
    EXPECT_TRUE(Matches(product, sums, kExact));
    EXPECT_TRUE(Matches(both, expected, kExact));
    EXPECT_TRUE(Matches(by_column, Reduce(expected, {0}, false, Sum), kExact));
    EXPECT_TRUE(Matches(
        by_row, Reduce(expected, {1}, false, [](const Values& v) { return std::ranges::max(v); }),
        kExact));
    EXPECT_TRUE(Matches(total, Reduce(expected, {0, 1}, false, Sum), kExact));
  }
}

TEST(Epilogue, TakesRowStatistics) {
  for (const Dims& x : {Dims{3, 10, 40}, {700, 130, 20}, {50, 1500, 9}, {40, 20, 4000}}) {
    const Array a = Sample({x[0], x[2]}, f32, -1, 1), b = Sample({x[2], x[1]}, f32, -1, 1, 2),
                sums = Times(a, b);
    const Tensors in = {ToTensor(a), ToTensor(b)};
    eval(in);
    const Tensor y = log_softmax(matmul(in[0], in[1]));
    EXPECT_EQ(StatsOf([&] { eval(y); }).kernels_run, 1) << ToString(x);
    EXPECT_TRUE(
        Matches(y, Zip(sums, Reduce(sums, {1}, true, LogSumExp), std::minus()), {1e-4, 1e-5}))
        << ToString(x);
  }
}

TEST(Epilogue, FollowsABatchOfProducts) {
  for (const Dims& x : {Dims{40, 8, 8, 3}, {7, 30, 20, 9}, {3, 200, 90, 9}}) {
    const Array a = Factors({x[0], x[1], x[3]}, f32, 1), b = Factors({x[0], x[3], x[2]}, f32, 2);
    const Array expected = Relu(MatMul(a, b, Dot));
    EXPECT_TRUE(Matches(relu(matmul(ToTensor(a), ToTensor(b))), expected, kExact));
    EXPECT_TRUE(Matches(sum(relu(matmul(ToTensor(a), ToTensor(b))), {0, 1}),
                        Reduce(expected, {0, 1}, false, Sum), kExact));
    EXPECT_TRUE(Matches(sum(relu(matmul(ToTensor(a), ToTensor(b))), 2),
                        Reduce(expected, {2}, false, Sum), kExact));
  }
}

TEST(StoredTypes, AWeightIsNeverCopiedWider) {
  constexpr int64_t kSide = 1500;
  const Array weight = Factors({kSide, kSide}, i8, 1), rows = Factors({3, 1, kSide}, bf16, 2);
  const Array expected = MatMul(rows, Transpose(weight, {1, 0}), Dot);
  for (const auto& [stored, other] : {std::pair(bf16, bf16), {f16, f32}, {i8, f32}, {i8, bf16}}) {
    const Tensor w = ToTensor(weight, stored), x = ToTensor(rows, other);
    eval({w, x});
    const auto layer = [&](const Tensor& input) { return linear(input, w.to(other), {}, f32); };
    const auto body = [&](const Tensors& items, const Tensors&) {
      return LoopResult{{layer(items[0])}, {}};
    };
    for (const bool in_loop : {false, true}) {
      SCOPED_TRACE(Describe(stored, other, in_loop));
      const Tensor y = in_loop ? scan(body, {x}, {}).outputs[0] : layer(x);
      reset_peak_memory();
      const int64_t before = memory().bytes;
      eval(y);
      EXPECT_LT(memory().peak_bytes - before, kSide * kSide / 2);
      EXPECT_TRUE(Matches(y, expected, kExact));
    }
  }
}

TEST(Threads, ChangeNoBit) {
  const auto run = [](int threads) {
    const ScopedConfig scope({.threads = threads, .memoize = false});
    const Tensor x = watch(Stored({3, 32, 15, 15})), w = watch(Stored({40, 32, 3, 3}, 2)),
                 m = watch(Stored({225, 700}, 3));
    const Tensor bias = watch(Stored({700}, 4));
    const Tensor y = relu(matmul(reshape(conv2d(x, w, {}, {.padding = 1}), {-1, 225}), m) + bias);
    std::vector<Array> values;
    for (const Tensor& each : gradients(sum(y * y), {x, w, m, bias})) values.push_back(Read(each));
    return values;
  };
  const std::vector<Array> one = run(1), all = run(0);
  for (size_t i = 0; i < one.size(); ++i) EXPECT_EQ(one[i].data, all[i].data) << i;
}

TEST(ResultType, ACotangentIsRoundedForBf16FactorsButNotForF16) {
  // 1 + 2^-9 is 1 in bf16, so the two terms cancel. In f16, 1e5 would be infinite.
  const auto slope = [](DType dtype, const Tensor& seed) {
    const Tensor x = watch(ones({1, 1}, dtype));
    return gradient(sum(matmul(x, ones({1, 2}, dtype), f32) * seed), x);
  };
  EXPECT_TRUE(Matches(slope(bf16, tensor({1 + 0x1p-9, -1.0})), bf16, {{1, 1}, {0}}));
  EXPECT_TRUE(Matches(slope(f16, tensor({100'002.0, -100'000.0})), f16, {{1, 1}, {2}}));
}

TEST(Epilogue, FollowsTheRoundingOfAStack) {
  const Tensor x = ones({2, 32, 16}, bf16), w = ones({64, 16}, bf16), y = ones({2, 32, 64}, bf16);
  eval({x, w, y});
  const Tensor z = linear(x, w) * y + y;
  EXPECT_EQ(StatsOf([&] { eval(z); }).kernels_run, 1);
  EXPECT_TRUE(Matches(z, bf16, {{2, 32, 64}, Values(4096, 17)}));
}

}  // namespace
}  // namespace lull::test
