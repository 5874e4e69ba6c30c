#include <thread>

#include "tests/testing/testing.h"

namespace lull::test {
namespace {

TEST(Autocast, ProductsRoundTheirOperandsAndResults) {
  const Array a = Sample({5, 40}, f32, -1, 1, 1), b = Sample({40, 3}, f32, -1, 1, 2);
  for (const DType dtype : {bf16, f16}) {
    const Autocast low(dtype);
    const Array product = MatMul(RoundTo(a, dtype), RoundTo(b, dtype), Dot);
    EXPECT_TRUE(Matches(matmul(ToTensor(a), ToTensor(b)), dtype, RoundTo(product, dtype)));
    const Tensor x = Stored({1, 2, 3, 3});
    for (const Tensor& y : {linear(x, x[0][0], x[0][0][0]), conv2d(x, x), attention(x, x, x),
                            einsum("abij,abjk->ik", {x, x})}) {
      EXPECT_EQ(y.dtype(), dtype);
    }
  }
}

TEST(Autocast, EinsumRoundsItsOperandsWithOrWithoutASum) {
  const Tensor x = tensor({{1.003}});
  const Autocast low;
  EXPECT_TRUE(Is(einsum("ij,kl->ik", {x, x}), {{1}}, kExact));
}

TEST(Autocast, HistoryKeepsAProductInSixteenBits) {
  const Tensor x = Stored({128, 8}), weight = watch(Stored({128, 8}, 2)), bias = Stored({128}, 3);
  const Autocast low;
  const Tensor loss = sum(square(linear(x, weight, bias)));
  const int64_t before = memory().bytes;
  eval(loss);
  EXPECT_LT(memory().bytes - before, 128 * 128 * 3);
  EXPECT_EQ(MatmulsOf([&] { gradient(loss, weight); }).size(), 1);
}

TEST(Autocast, ACellsStateStartsInTheTypeOfItsInput) {
  const Parameters parameters;
  const nn::LstmCell lstm(parameters / "lstm", 1, 1);
  const nn::GruCell gru(parameters / "gru", 1, 1);
  const Autocast low;
  EXPECT_EQ(lstm(ones({1, 1})).cell.dtype(), f32);
  EXPECT_EQ(gru(ones({1, 1})).dtype(), f32);
}

TEST(Autocast, SoftmaxNormsAndLossesGiveF32) {
  const Tensor x = tensor({{0.0, 1.0, 2.0}}, bf16), weight = ones({3}, bf16);
  EXPECT_EQ(softmax(x).dtype(), bf16);
  const Autocast low;
  EXPECT_TRUE(Is(softmax(x), {{0.09003057, 0.24472847, 0.66524096}}, {1e-6, 0}));
  for (const Tensor& y : {log_softmax(x), layer_norm(x, weight, weight), rms_norm(x, weight),
                          cross_entropy(x, tensor({1})), mse_loss(x, x)}) {
    EXPECT_EQ(y.dtype(), f32);
  }
  EXPECT_EQ(gelu(x).dtype(), bf16);
}

TEST(Autocast, LeavesOtherTypesScopesAndThreadsAlone) {
  const auto product = [](DType dtype) { return matmul(eye(2, dtype), eye(2, dtype)).dtype(); };
  {
    const Autocast low;
    EXPECT_EQ(product(f64), f64);
    EXPECT_EQ(product(i32), i32);
    std::thread([&] { EXPECT_EQ(product(f32), f32); }).join();
    {
      const Autocast off(bf16, /*on=*/false);
      EXPECT_EQ(product(f32), f32);
    }
    EXPECT_ERROR_HERE(Autocast(f64), ShapeError, "f64");
    EXPECT_EQ(product(f32), bf16);
  }
  EXPECT_EQ(product(f32), f32);
}

TEST(Autocast, TrainsF32Weights) {
  random::seed(1);
  const Parameters parameters;
  const nn::Linear layer(parameters, 4, 1);
  optim::Adam adam(parameters.trainable(), {.learning_rate = 0.02});
  const Tensor x = Stored({64, 4}), target = matmul(x, tensor({{1.0}, {-2.0}, {0.5}, {0.0}}));
  for (int i = 0; i < 400; ++i) {
    const Step step;
    const Autocast low;
    adam.minimize(mse_loss(layer(x), target));
  }
  EXPECT_EQ(layer.weight.dtype(), f32);
  EXPECT_TRUE(Is(layer.weight, {{1, -2, 0.5, 0}}, {0.02, 0}));
}

}  // namespace
}  // namespace lull::test
