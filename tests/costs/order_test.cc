// Whatever merges or moves work within a flush counts the memory that it keeps alive.
#include <gtest/gtest.h>

#include <cmath>

#include "lull/lull.h"
#include "tests/costs/cost.h"
#include "tests/testing/testing.h"

namespace lull::test {
namespace {

// Each of a loop's 300 values takes a megabyte.
class Order : public testing::Test {
 protected:
  static constexpr int kCount = 300;

  Order() { eval({column_, row_}); }

  // All its elements are i.
  Tensor Product(int i) const { return matmul(column_ * i, row_); }

  static void ExpectSmallPeak(const std::function<void()>& body) {
    EXPECT_LT(CostOf(body).peak_bytes, 64 * kMegabyte);
  }

  const Tensor column_ = ones({512, 1}), row_ = ones({1, 512});
};

TEST_F(Order, TwoTotalsOfEachValue) {
  Tensor means = zeros({}), tops = zeros({});
  for (int i = 0; i < kCount; ++i) {
    const Tensor y = Product(i);
    means += mean(y);
    tops += max(y);
  }
  ExpectSmallPeak([&] { eval({means, tops}); });
  EXPECT_NEAR(means.item(), 299 * 150, 0.5);
  EXPECT_EQ(tops.item(), 299 * 150);
}

TEST_F(Order, TwoTotalsThatAreReadInTurn) {
  Tensor means = zeros({}), tops = zeros({});
  for (int i = 0; i < kCount; ++i) {
    const Tensor y = Product(i);
    means += mean(y);
    tops += max(y);
  }
  ExpectSmallPeak([&] {
    EXPECT_EQ(tops.item(), 299 * 150);
    EXPECT_NEAR(means.item(), 299 * 150, 0.5);
  });
}

TEST_F(Order, TwoSummariesBesideElementsOfOtherValues) {
  const Tensor identity = eye(16);
  Tensor means = zeros({});
  Tensors numbers;
  for (int i = 0; i < kCount; ++i) {
    const Tensor y = matmul(random::uniform({16'384, 16}), identity);
    means += mean(y);
    numbers.push_back(max(y));
    numbers.push_back(matmul(column_, row_)[{i, 0}]);
  }
  const Tensor all = stack(std::exchange(numbers, {}));
  ExpectSmallPeak([&] { eval({all, means}); });
  EXPECT_NEAR(mean(all).item(), 1, 1e-3);
  EXPECT_NEAR(means.item(), kCount / 2.0, 0.1);
}

TEST_F(Order, ASumThatTakesEachNewTermFirst) {
  Tensor total = zeros({512, 512});
  for (int i = 0; i < kCount; ++i) total = Product(i) + total;
  ExpectSmallPeak([&] { eval(total); });
  EXPECT_TRUE(all_of(total == 299 * 150));
}

TEST_F(Order, ASumOfValuesThatComeFromLoops) {
  Tensor total = zeros({1024, 512});
  for (int i = 0; i < kCount; ++i) total += softmax(concat({Product(i), Product(-i)}), 0);
  ExpectSmallPeak([&] { eval(total); });
  EXPECT_NEAR(sum(total).item(), kCount * 512, 1);
}

TEST_F(Order, ManyUsersOfOneArray) {
  Tensor total = zeros({});
  const Tensor x = Product(1) + 1;
  for (int i = 0; i < kCount; ++i) total += matmul(row_, x * i)[{0, 0}];
  ExpectSmallPeak([&] { eval(total); });
  EXPECT_EQ(total.item(), 1024 * 299 * 150);
}

TEST_F(Order, ARowOfEachValue) {
  Tensors rows;
  for (int i = 0; i < kCount; ++i) rows.push_back(Product(i)[-1]);
  const Tensor all = stack(std::exchange(rows, {}));
  ExpectSmallPeak([&] { eval(all); });
  EXPECT_TRUE(all_of(all == reshape(arange(kCount), {kCount, 1})));
}

TEST_F(Order, ASecondPassOverTheSameData) {
  Tensors data;
  for (int i = 0; i < kCount; ++i) data.push_back(column_ * i);
  eval(data);
  Tensor average = zeros({}), spread = zeros({});
  for (const Tensor& x : data) average += max(matmul(x, row_)) / kCount;
  for (const Tensor& x : data) spread += max(abs(matmul(x, row_) - average));
  ExpectSmallPeak([&] { eval(spread); });
  EXPECT_NEAR(spread.item(), 150 * 150, 0.5);
}

TEST_F(Order, AHostLoopOverScans) {
  const auto body = [](const Tensors& items, const Tensors& states) {
    return LoopResult{{states[0] + items[0]}, {states[0] + items[0]}};
  };
  Tensor total = zeros({});
  for (int i = 0; i < kCount; ++i)
    total += max(scan(body, {Product(i)}, {zeros({512})}).outputs[0]);
  ExpectSmallPeak([&] { eval(total); });
  EXPECT_EQ(total.item(), 512 * 299 * 150);
}

TEST(Batching, KeepsNoActivationsOfExamplesThatAreDone) {
  Parameters p;
  const nn::Linear up(p / "up", 16, 1024), down(p / "down", 1024, 4);
  const nn::LayerNorm norm(p / "norm", 1024);
  const Tensor data = random::normal({500, 256, 16});
  eval(data);
  const NoGrad no_grad;
  Tensors predictions;
  const Cost cost = CostOf([&] {
    for (int i = 0; i < 500; ++i) predictions.push_back(down(norm(up(data[i]))));
    eval(predictions);
  });
  EXPECT_LT(cost.peak_bytes, 64 * kMegabyte);  // Of 538.
  for (const int i : {0, 123, 499})
    EXPECT_TRUE(Matches(predictions[i], Read(down(norm(up(data[i])))), {1e-5, 1e-4}));
}

TEST(Batching, StillSpansLongSequencesThatKeepLittle) {
  const ScopedConfig scoped({.roll_loops = false});  // A profile shows a loop's kernel once.
  const Tensor w = Stored({512, 512}) / 32, starts = Stored({64, 1, 512});
  eval(w);
  Tensors ends;
  for (int i = 0; i < 64; ++i) {
    Tensor h = starts[i];
    for (int t = 0; t < 100; ++t) h = tanh(linear(h, w));
    ends.push_back(h);
  }
  EXPECT_EQ(MatmulsOf([&] { eval(ends); }).size(), 100);
}

TEST(Vmap, TakesElementsWithLargeTemporariesInChunks) {
  const Tensor row = ones({1, 512}),
               xs = broadcast_to(reshape(arange(301, f32), {301, 1, 1}), {301, 512, 1});
  const Tensor tops = vmap([&](const Tensor& x) { return max(matmul(x, row)); })(xs);
  EXPECT_LT(CostOf([&] { eval(tops); }).peak_bytes, 64 * kMegabyte);
  EXPECT_TRUE(all_of(tops == arange(301)));
}

TEST(Vmap, HasGradientsThroughChunks) {
  const Tensor row = watch(ones({1, 512})), xs = watch(ones({101, 512, 1}));
  const Tensor ys = vmap([&](const Tensor& x) { return sum(matmul(x, row)); })(xs);
  const Tensors grads = gradients(ys, {xs, row}, {.seed = arange(101, f32)});
  EXPECT_TRUE(all_of(grads[0] == 512 * reshape(arange(101), {101, 1, 1})));
  EXPECT_TRUE(all_of(grads[1] == 512 * 5050));
}

TEST(Vmap, DrawsInChunksWhatItDrawsAtOnce) {
  constexpr int64_t kSize = 250'001;
  random::seed(7);
  const Tensor whole = random::uniform({201, kSize});
  const Array expected = Read(whole[{Slice{}, Slice{{}, {}, 50'000}}]);
  random::seed(7);
  const Tensor some = vmap(
      [&](const Tensor&) { return random::uniform({kSize})[Slice{{}, {}, 50'000}]; })(zeros({201}));
  EXPECT_LT(CostOf([&] { eval(some); }).peak_bytes, 64 * kMegabyte);
  EXPECT_TRUE(Identical(some, expected));
}

TEST(Vmap, DrawsInNestedChunksWhatItDrawsAtOnce) {
  constexpr int64_t kSize = 250'001;
  const Slice few{{}, {}, 50'000};
  // The inner one is in chunks, or only the outer one.
  for (const auto [outer, inner] : {std::pair(3, 67), std::pair(67, 3)}) {
    random::seed(7);
    const Array expected = Read(random::uniform({outer, inner, kSize})[{ellipsis, few}]);
    random::seed(7);
    const Tensor some = vmap(vmap([&](const Tensor&) { return random::uniform({kSize})[few]; }))(
        zeros({outer, inner}));
    EXPECT_LT(CostOf([&] { eval(some); }).peak_bytes, 64 * kMegabyte);
    EXPECT_TRUE(Identical(some, expected));
  }
}

TEST(Vmap, DropsInChunksWhatAttentionDropsAtOnce) {
  const Tensor scales = watch(ones({101, 1, 1, 1}));
  const auto attend = [](const Tensor& scale) {
    const Tensor keys = zeros({1, 3, 1});
    return attention(keys, keys, scale * ones({1, 3, 100'001}), {.dropout = 0.5});
  };
  random::seed(7);
  const Array expected = Read(mean(attend(scales), {-1, -2, -3}));
  random::seed(7);
  const Tensor means = vmap([&](const Tensor& scale) { return mean(attend(scale)); })(scales);
  EXPECT_LT(CostOf([&] { eval(means); }).peak_bytes, 64 * kMegabyte);
  EXPECT_TRUE(Matches(means, expected));
  // Each mean is linear in its scale. The gradient's chunks are smaller than those above.
  EXPECT_TRUE(Matches(flatten(gradient(sum(means), scales)), expected));
}

TEST(SharedOperand, OfAScanGetsOneProduct) {
  for (const bool on_left : {false, true}) {
    const Tensor w = watch(eye(512) * 1.001);
    const auto body = [&](const Tensors&, const Tensors& x) {
      return LoopResult{.states = {on_left ? matmul(w, x[0]) : matmul(x[0], w)}};
    };
    const Tensor first = reshape(arange(512, f32), on_left ? Shape{512, 1} : Shape{1, 512});
    Tensor grad;
    const Cost cost =
        CostOf([&] { grad = gradient(sum(scan(body, {zeros({200})}, {first}).states[0]), w); });
    EXPECT_LT(cost.elements, 10 * w.size());  // A term for each iteration would take 400.
    EXPECT_TRUE(Is(grad[{3, 5}], (on_left ? 5 : 3) * 200 * std::pow(1.001, 199)));
  }
}

TEST(SharedOperand, OfAMatmulGetsOneGradient) {
  const Tensor w = watch(ones({512, 512}));
  const Tensor columns = broadcast_to(reshape(arange(500, f32), {500, 1, 1}), {500, 512, 2});
  const std::function<Tensor()> products[] = {
      [&] { return matmul(w, columns); },
      [&] { return matmul(swapaxes(columns, 1, 2), expand_dims(w, 0)); },
      [&] { return matmul(reshape(w, {1, 1, 512, 512}), reshape(columns, {20, 25, 512, 2})); },
      [&] { return einsum("bij,bjk->bik", {expand_dims(w, 0), columns}); },
  };
  for (const auto& product : products) {
    Tensor grad;
    EXPECT_LT(CostOf([&] { grad = gradient(sum(product()), w); }).peak_bytes, 50 * kMegabyte);
    EXPECT_TRUE(all_of(grad == 499 * 500));
  }
}

TEST(SharedOperand, OfSomeBatchAxesGetsTheSumOfItsElementsGradients) {
  const Tensor a = watch(Stored({3, 1, 20, 24}, 1)), b = watch(Stored({1, 5, 24, 2}, 2));
  const Tensor c = watch(Stored({3, 5, 2, 20}, 3)), seed = Stored({3, 5, 2, 2}, 4);
  const auto loss = [&](const Tensor& x, const Tensor& y) {
    return sum(matmul(matmul(c, x), y) * seed + matmul(c, matmul(x, y)));
  };
  const Tensors grads = gradients(loss(a, b), {a, b});
  const Tensors spread =
      gradients(loss(broadcast_to(a, {3, 5, 20, 24}), broadcast_to(b, {3, 5, 24, 2})), {a, b});
  for (const int i : {0, 1}) EXPECT_TRUE(Matches(grads[i], Read(spread[i]), {1e-4, 1e-4}));
}

TEST(SharedOperand, OfAttentionGetsOneGradient) {
  const Tensor k = watch(Stored({2, 1024, 32}, 1)), v = watch(Stored({2, 1024, 32}, 2));
  const Tensor q = Stored({400, 4, 2, 32}, 3);
  const auto attend = [&](const Tensor& queries) {
    return attention(queries, k, v, {.causal = true});
  };
  Tensors expected = {zeros_like(k), zeros_like(v)};
  for (int i = 0; i < 400; ++i) {
    const Tensors own = gradients(sum(square(attend(q[i]))), {k, v});
    for (const int j : {0, 1}) eval(expected[j] += stop_gradient(own[j]));
  }
  for (const Function& all : {Function(attend), vmap(Function(attend))}) {
    Tensors grads;
    EXPECT_LT(CostOf([&] { grads = gradients(sum(square(all(q))), {k, v}); }).peak_bytes,
              64 * kMegabyte);  // Of 200.
    for (const int j : {0, 1}) EXPECT_TRUE(Matches(grads[j], Read(expected[j]), {1e-5, 1e-3}));
  }
}

}  // namespace
}  // namespace lull::test
