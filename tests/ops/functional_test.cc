// Matrix products, softmax and losses against naive loops.
#include <cmath>
#include <cstdint>
#include <functional>

#include "tests/testing/testing.h"

namespace lull::test {
namespace {

// Small integers make every order of summation exact.
Array Integers(const Dims& shape, DType dtype, uint64_t seed) {
  return Sample(shape, i32, dtype == u8 ? 0 : -4, 4, seed);
}

void ExpectProduct(const Dims& a_shape, const Dims& b_shape, DType dtype,
                   std::span<const Layout> layouts) {
  const Array a = Integers(a_shape, dtype, 1), b = Integers(b_shape, dtype, 2);
  const Array expected = RoundTo(MatMul(a, b, Dot), dtype);
  for (Layout a_layout : layouts) {
    for (Layout b_layout : layouts) {
      const Tensor y = matmul(ToTensor(a, dtype, a_layout), ToTensor(b, dtype, b_layout));
      EXPECT_TRUE(Matches(y, dtype, expected))
          << Describe(dtype, ToString(a_shape), a_layout, ToString(b_shape), b_layout);
    }
  }
}

TEST(Matmul, EveryTypeLayoutAndBatch) {
  const std::pair<Dims, Dims> shapes[] = {
      {{5, 7}, {7, 19}},   {{1, 7}, {7, 1}},    {{5, 1}, {1, 6}},       {{1, 33}, {33, 18}},
      {{18, 33}, {33, 1}}, {{0, 3}, {3, 2}},    {{2, 0}, {0, 3}},       {{0, 2, 3}, {3, 2}},
      {{3, 5, 7}, {7, 4}}, {{5, 7}, {3, 7, 4}}, {{3, 5, 7}, {3, 7, 4}}, {{2, 1, 5, 7}, {3, 7, 4}}};
  for (DType dtype : {u8, i8, i32, i64, f16, bf16, f32, f64}) {
    for (const auto& [a, b] : shapes) ExpectProduct(a, b, dtype, kLayouts);
  }
}

TEST(Matmul, VectorTailsAndSplitsAcrossThreads) {
  const std::span<const Layout> dense = std::span(kLayouts).first(2);
  for (int64_t n = 1; n <= 70; ++n) ExpectProduct({n % 15 + 1, 71 - n}, {71 - n, n}, f32, dense);
  for (DType dtype : {f32, f64}) {
    ExpectProduct({128, 784}, {784, 256}, dtype, dense);
    ExpectProduct({257, 131}, {131, 10}, dtype, dense);
    ExpectProduct({3, 5000}, {5000, 67}, dtype, dense);
    ExpectProduct({301, 333}, {333, 211}, dtype, dense);
    ExpectProduct({2, 9001}, {9001, 5}, dtype, dense);
    ExpectProduct({131, 300}, {300, 1}, dtype, dense);
    ExpectProduct({9, 65, 66}, {9, 66, 67}, dtype, dense);
  }
}

TEST(Matmul, SizesAroundTheEdgesOfBlocks) {
  for (int64_t m : {5, 6, 7, 47, 97, 193}) {
    for (int64_t n : {15, 17, 49, 130}) {
      for (int64_t k : {9, 255, 257, 520}) {
        ExpectProduct({m, k}, {k, n}, f32, std::span(kLayouts).first(2));
      }
    }
  }
}

TEST(Matmul, KeepsFullPrecision) {
  for (DType dtype : {f32, f64}) {
    const Array a = Sample({64, 100}, dtype, -1, 1, 1), b = Sample({100, 64}, dtype, -1, 1, 2);
    const Tensor y = matmul(ToTensor(a, dtype), ToTensor(b, dtype));
    EXPECT_TRUE(Matches(y, MatMul(a, b, Dot), Roundings(50, dtype))) << dtype;
  }
  EXPECT_TRUE(Is(matmul(tensor({kInf, 1.0}), tensor({{0.0, 1.0}, {1.0, 1.0}})), {kNan, kInf}));
}

TEST(Matmul, VectorsBroadcastsAndSubmatrices) {
  const Tensor v = tensor({1.0, 2.0}), m = tensor({{1, 2}, {3, 4}}, f32);
  EXPECT_TRUE(Is(matmul(v, v), 5));
  EXPECT_TRUE(Is(matmul(v, m), {7, 10}));
  EXPECT_TRUE(Is(matmul(m, v), {5, 11}));
  EXPECT_TRUE(Is(matmul(v, stack({m, -m})), {{7, 10}, {-7, -10}}));
  EXPECT_TRUE(Is(matmul(stack({m, -m}), v), {{5, 11}, {-5, -11}}));
  EXPECT_TRUE(Is(matmul(broadcast_to(v, {2, 2}), m), {{7, 10}, {7, 10}}));
  EXPECT_TRUE(Is(matmul(m, transpose(broadcast_to(v, {2, 2}))), {{5, 5}, {11, 11}}));
  EXPECT_TRUE(Is(matmul(ToTensor(Iota({3, 5}))[{Slice{1, 3}, Slice{2, 4}}], v), {23, 38}));
}

TEST(Linear, EveryFloatTypeAndLayout) {
  for (DType dtype : kFloatTypes) {
    for (const Dims& shape : {Dims{5, 7}, Dims{2, 3, 7}, Dims{0, 7}, Dims{3000, 7}}) {
      const Array x = Integers(shape, dtype, 1), w = Integers({19, 7}, dtype, 2);
      const Array b = Integers({19}, dtype, 3), product = MatMul(x, Transpose(w, {1, 0}), Dot);
      for (Layout layout : kLayouts) {
        SCOPED_TRACE(Describe(dtype, ToString(shape), layout));
        const Tensor input = ToTensor(x, dtype, layout), weight = ToTensor(w, dtype, layout);
        EXPECT_TRUE(Matches(linear(input, weight), dtype, product));
        EXPECT_TRUE(Matches(linear(input, weight, ToTensor(b, dtype, layout)), dtype,
                            Zip(product, b, std::plus<>())));
      }
    }
  }
  const Tensor bias = tensor({10.0, 20.0});
  EXPECT_TRUE(Is(linear(ones({3}), ones({2, 3}), Variable(bias)), {13, 23}));
  EXPECT_TRUE(Is(linear(ones({3}), ones({2, 3}), Variable()), {3, 3}));
  EXPECT_TRUE(Is(linear(ones({1, 0}), ones({2, 0}), bias), {{10, 20}}));
}

Array LogSoftmax(const Array& x, int axis) {
  return Zip(x, Reduce(x, {axis}, true, LogSumExp), std::minus<>());
}

TEST(Softmax, EveryFloatTypeLayoutAndAxis) {
  std::vector<Dims> shapes = {{300, 1030}, {2, 50'000}, {3, 4, 19}, {0, 3}};
  for (int64_t size = 1; size <= 70; ++size) shapes.push_back({3, size});
  for (const Dims& shape : shapes) {
    for (DType dtype : kFloatTypes) {
      const Array a = Sample(shape, dtype, -3, 3);
      const Layout layout = kLayouts[(shape.back() + static_cast<int>(dtype)) % 4];
      const Tensor x = ToTensor(a, dtype, layout);
      const double relative = (Epsilon(dtype) > Epsilon(f32) ? 3 : 64) * Epsilon(dtype);
      for (int axis = shape[0] == 0 ? 1 : 0; axis < a.rank(); ++axis) {
        SCOPED_TRACE(Describe(dtype, ToString(shape), layout, axis));
        const Array logs = LogSoftmax(a, axis);
        EXPECT_TRUE(Matches(log_softmax(x, axis), dtype, logs, {relative, relative}));
        EXPECT_TRUE(Matches(softmax(x, axis), dtype,
                            Map(logs, [](double e) { return std::exp(e); }),
                            {dtype == f16 ? 0x1p-24 : 0, relative}));
      }
    }
  }
}

TEST(Softmax, ExtremeLogits) {
  const Tensor x = tensor({{1e30, 1e30}, {-1e30, -1e30}, {-kInf, 5.0}, {0.0, 1000.0}, {kNan, 0.0}});
  const double half = std::log(0.5);
  EXPECT_TRUE(Is(softmax(x), {{0.5, 0.5}, {0.5, 0.5}, {0, 1}, {0, 1}, {kNan, kNan}}));
  EXPECT_TRUE(
      Is(log_softmax(x), {{half, half}, {half, half}, {-kInf, 0}, {-1000, 0}, {kNan, kNan}}));
}

TEST(CrossEntropy, WithLabelSmoothing) {
  const Tensor logits = tensor({{-.1, -1.2, -.4}, {1.2, 2.3, -3.4}, {-2.2, 1.0, -1.2}});
  const Tensor losses = cross_entropy(logits, tensor({0, 1, 2}),
                                      {.label_smoothing = 0.1, .reduction = Reduction::none});
  EXPECT_TRUE(Is(losses, {0.7760, 0.5165, 2.3011}));
}

TEST(CrossEntropy, EveryOption) {
  constexpr int kIgnored = 3;
  for (const Dims& shape : {Dims{37, 10}, Dims{2, 5, 33}}) {
    const Dims rows(shape.begin(), shape.end() - 1);
    const Array logits = Sample(shape, f32, -5, 5), labels = Sample(rows, i32, 0, 6);
    const Array logs = LogSoftmax(logits, logits.rank() - 1);
    const Array totals = Reduce(logs, {logits.rank() - 1}, false, Sum);
    const auto counted =
        static_cast<double>(Count(rows) - std::ranges::count(labels.data, kIgnored));
    for (double smoothing : {0.0, 0.2}) {
      const Array losses = Generate(rows, [&](const Dims& row) {
        if (labels.at(row) == kIgnored) return 0.0;
        Dims picked = row;
        picked.push_back(static_cast<int64_t>(labels.at(row)));
        return -(1 - smoothing) * logs.at(picked) -
               smoothing * totals.at(row) / static_cast<double>(shape.back());
      });
      for (int i = 0; i < 4; ++i) {
        const DType dtype = i % 2 == 0 ? f32 : f64;
        const auto loss = [&](Reduction reduction) {
          return cross_entropy(ToTensor(logits, dtype, kLayouts[i]),
                               ToTensor(labels, kIntegerTypes[i], kLayouts[i]),
                               {smoothing, kIgnored, reduction});
        };
        const Tolerance close = Roundings(32, dtype);
        EXPECT_TRUE(Matches(loss(Reduction::none), dtype, losses, close));
        EXPECT_TRUE(Matches(loss(Reduction::sum), dtype, {{}, {Sum(losses.data)}}, close));
        EXPECT_TRUE(
            Matches(loss(Reduction::mean), dtype, {{}, {Sum(losses.data) / counted}}, close));
      }
    }
  }
}

TEST(CrossEntropy, MaskedClassesAndIgnoredRows) {
  const Tensor logits = watch(tensor({{0.0, -kInf, 0.0}, {1.0, 2.0, -kInf}}));
  const Tensor loss = cross_entropy(logits, tensor({0, -100}));
  EXPECT_TRUE(Is(gradient(loss, logits), {{-0.5, 0, 0.5}, {0, 0, 0}}));
  EXPECT_TRUE(Is(loss, std::log(2.0)));
  EXPECT_TRUE(Is(cross_entropy(tensor({0.0, 1000.0}), tensor(0)), 1000));
  // -100 wraps to 156 in u8.
  EXPECT_TRUE(Is(cross_entropy(zeros({1, 200}), tensor({156}, u8)), std::log(200.0)));
}

TEST(MseLoss, EveryReduction) {
  const Tensor a = tensor({{1.0, 2.0}}), b = tensor({{4.0, 1.0}});
  EXPECT_TRUE(Is(mse_loss(a, b), 5));
  EXPECT_TRUE(Is(mse_loss(a, b, Reduction::sum), 10));
  EXPECT_TRUE(Is(mse_loss(a, b, Reduction::none), {{9, 1}}));
}

TEST(Einsum, AgreesWithLoops) {
  const Array a = Sample({2, 3, 4}, i32, -3, 3), b = Sample({2, 4, 5}, i32, -3, 3, 2);
  const Array product = MatMul(a, b, Dot);
  for (const DType dtype : {i32, f16, f32, f64}) {
    const Tensors both = {ToTensor(a, dtype, Layout::transposed),
                          ToTensor(b, dtype, Layout::flipped)};
    EXPECT_TRUE(Matches(einsum("bij,bjk->bik", both), dtype, product));
    EXPECT_TRUE(Matches(einsum("...ij, ...jk", both), dtype, product));
    EXPECT_TRUE(Matches(einsum("bij,bjk->ki", both), dtype,
                        Transpose(Reduce(product, {0}, false, Sum), {1, 0})));
  }
  const Tensor m = tensor({{1.0, kNan}, {3.0, 4.0}}), v = tensor({2.0, 3.0});
  EXPECT_TRUE(Is(einsum("ii", {m}), 5));
  EXPECT_TRUE(Is(einsum("ii,i->i", {m, v}), {2, 12}));
  EXPECT_TRUE(Is(einsum("j,i", {v, v + 1}), {{6, 9}, {8, 12}}));
  EXPECT_TRUE(Is(einsum("i,i,i->", {v, tensor({10.0}), v}), 130));
}

TEST(Einsum, MultipliesTheSmallestResultFirst) {
  const Tensor column = Stored({2000, 1}), row = Stored({1, 2000}), vector = Stored({2000});
  reset_peak_memory();
  const int64_t before = memory().bytes;
  eval(einsum("ij,jk,k->i", {column, row, vector}));
  EXPECT_LT(memory().peak_bytes - before, 100'000);  // The first two would make 16 MB.
}

TEST(Einsum, BadInput) {
  const Tensor x = ones({2, 3});
  EXPECT_ERROR_HERE(einsum("ij,jk", {x}), ValueError, "einsum", "2 inputs", "1 tensors");
  EXPECT_ERROR_HERE(einsum("", {}), ValueError, "0 tensors");
  EXPECT_ERROR_HERE(einsum("ij,jk", {x, x}), ShapeError, "'j'", "3", "2");
  EXPECT_ERROR_HERE(einsum("ijk", {x}), ShapeError, "'ijk'", "(2, 3)");
  EXPECT_ERROR_HERE(einsum("i", {x}), ShapeError, "'i'", "(2, 3)");
  EXPECT_ERROR_HERE(einsum("ii", {x}), ShapeError, "'i'", "(2, 3)");
  EXPECT_ERROR_HERE(einsum("i1", {x}), ValueError, "'i1'");
  EXPECT_ERROR_HERE(einsum("..i..", {x}), ValueError, "ellipsis");
  EXPECT_ERROR_HERE(einsum("ij->k", {x}), ValueError, "'k'");
  EXPECT_ERROR_HERE(einsum("ij->ii", {x}), ValueError, "'i'");
}

TEST(BinaryCrossEntropy, IsAccurateAtExtremeLogits) {
  const Tensor logits = watch(tensor({0.0, 30.0, -200.0, 200.0})),
               target = tensor({0.25, 1.0, 0.0, 0.0});
  const Tensor losses = binary_cross_entropy_with_logits(logits, target, Reduction::none);
  EXPECT_TRUE(Is(losses, {std::log(2.0), std::exp(-30.0), 0.0, 200.0}, {0, 1e-6}));
  EXPECT_TRUE(Is(gradient(losses, logits), {0.25, 0.0, 0.0, 1.0}));
  EXPECT_ERROR_HERE(binary_cross_entropy_with_logits(logits, ones({4, 1})), ShapeError, "(4, 1)");
}

TEST(BinaryCrossEntropy, GivesTheLimitAtInfiniteLogits) {
  const Tensor logits = watch(tensor({-kInf, kInf, -kInf, kInf})),
               target = tensor({0.0, 1.0, 1.0, 0.25});
  const Tensor losses = binary_cross_entropy_with_logits(logits, target, Reduction::none);
  EXPECT_TRUE(Is(losses, {0.0, 0.0, kInf, kInf}));
  EXPECT_TRUE(Is(gradient(losses, logits), {0.0, 0.0, -1.0, 0.75}));
}

}  // namespace
}  // namespace lull::test
