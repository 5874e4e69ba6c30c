// Norms, dropout, embeddings and recurrent cells, on cases that can be worked by hand.
#include <cmath>

#include "tests/testing/testing.h"

namespace lull::test {
namespace {

double Sigmoid(double x) { return 1 / (1 + std::exp(-x)); }

TEST(Norms, LayerAndRms) {
  const Tensor x = tensor({{1.0, 3.0}, {10.0, -4.0}}), weight = tensor({2.0, 3.0});
  EXPECT_TRUE(Is(layer_norm(x, weight, tensor({10.0, 20.0}), 0), {{8, 23}, {12, 17}}));
  EXPECT_TRUE(Is(rms_norm(tensor({1.0, 7.0}), weight, 0), {0.4, 4.2}));
  EXPECT_TRUE(Is(nn::LayerNorm(Parameters(), 2, {.epsilon = 3})(x)[0], {-0.5, 0.5}));
  EXPECT_TRUE(Is(nn::RmsNorm(Parameters(), 2, {.epsilon = 11})(x)[0], {0.25, 0.75}));
  // A large mean does not swamp a small spread.
  EXPECT_TRUE(Is(nn::LayerNorm(Parameters(), 2, {.epsilon = 0})(x + 1e6)[0], {-1, 1}));
  EXPECT_EQ(layer_norm(x.to(bf16), weight, weight).dtype(), bf16);
}

TEST(Norms, LayerNormIsOneKernel) {
  const Tensor x = Stored({64, 256}), weight = Stored({256}, 2), bias = Stored({256}, 3);
  EXPECT_EQ(StatsOf([&] { eval(layer_norm(x, weight, bias)); }).kernels_run, 1);
}

TEST(Norms, GroupsShareTheirStatistics) {
  nn::GroupNorm norm(Parameters(), 2, 4, {.epsilon = 0});
  norm.weight.assign(tensor({1.0, 2.0, 3.0, 4.0}));
  EXPECT_TRUE(Is(norm(tensor({{0.0, 2.0, 50.0, 10.0}})), {{-1, 2, 3, -4}}));
}

TEST(Norms, BatchNormFollowsTheBatchesOnlyInTraining) {
  const Parameters parameters;
  const nn::BatchNorm norm(parameters, 2, {.epsilon = 0, .momentum = 0.5});
  EXPECT_EQ(parameters.trainable().size(), 2);
  {
    const Step step;
    norm(tensor({{1.0, 0.0}, {3.0, 8.0}}), /*training=*/true);  // Unread, it counts all the same.
  }
  EXPECT_TRUE(Is(norm.running_mean, {1, 2}));
  EXPECT_TRUE(Is(norm.running_var, {1.5, 16.5}));
  EXPECT_TRUE(Is(norm(tensor({{4.0, 2.0}}), false), {{3 / std::sqrt(1.5), 0}}));
  EXPECT_TRUE(Matches(parameters.at("num_batches_tracked"), i64, {{}, {1}}));
  EXPECT_TRUE(Is(norm(tensor({{1.0, 8.0}, {3.0, 0.0}}), true), {{-1, 1}, {1, -1}}));
}

TEST(Dropout, KeepsTheMeanAndItsOwnMask) {
  const Tensor x = watch(ones({100'000}));
  const Tensor y = dropout(x, 0.2);
  EXPECT_TRUE(Is(unique(y), {0, 1.25}));
  EXPECT_NEAR(mean(y).item(), 1, 5 * 0.5 / std::sqrt(1e5));  // Five deviations.
  EXPECT_TRUE(Identical(gradient(sum(y), x), Read(y)));
  EXPECT_FALSE(allclose(y, dropout(x, 0.2)));
  EXPECT_TRUE(allclose(dropout(x, 0), 1));
  EXPECT_TRUE(allclose(gradient(sum(dropout(x, 1)), x), 0));
  EXPECT_EQ(dropout(x.to(f16), 0.5).dtype(), f16);

  const Tensor again = checkpoint([](const Tensor& t) { return dropout(t, 0.5); })(x);
  EXPECT_TRUE(Identical(gradient(sum(again), x), Read(again)));
}

TEST(Embedding, LooksUpRowsAndAddsUpTheirGradients) {
  nn::Embedding table(Parameters(), 3, 2);
  table.weight.assign(reshape(arange(6, f32), {3, 2}));
  const Tensor rows = table(tensor({{2, 0}, {2, 2}}));
  EXPECT_TRUE(Is(rows, {{{4, 5}, {0, 1}}, {{4, 5}, {4, 5}}}));
  EXPECT_TRUE(Is(gradient(sum(rows), table.weight), {{1, 1}, {0, 0}, {3, 3}}));
}

TEST(Cells, TheGatesComeInPyTorchsOrder) {
  const Tensor x = tensor({1.0}), state = tensor({2.0});
  const auto set = [](nn::CellWeights& cell, const Tensor& gates) {
    cell.weight_ih.assign(expand_dims(gates, 1));
    cell.weight_hh.assign(full(cell.weight_hh.shape(), 0.25));
    cell.bias_ih.assign(zeros_like(gates));
    cell.bias_hh.assign(zeros_like(gates));
  };
  nn::LstmCell lstm(Parameters(), 1, 1);
  set(lstm, tensor({0.1, 0.2, 0.3, 0.4}));
  const double cell = Sigmoid(0.7) * 3 + Sigmoid(0.6) * std::tanh(0.8);
  const nn::LstmState next = lstm(x, {state, tensor({3.0})});
  EXPECT_TRUE(Is(next.cell, {cell}));
  EXPECT_TRUE(Is(next.hidden, {Sigmoid(0.9) * std::tanh(cell)}));
  EXPECT_TRUE(Is(lstm(x).cell, {Sigmoid(0.1) * std::tanh(0.3)}));

  nn::GruCell gru(Parameters(), 1, 1);
  set(gru, tensor({0.1, 0.2, 0.3}));
  const double candidate = std::tanh(0.3 + Sigmoid(0.6) * 0.5);
  EXPECT_TRUE(Is(gru(x, state), {(1 - Sigmoid(0.7)) * candidate + Sigmoid(0.7) * 2}));
  EXPECT_TRUE(Is(gru(x), {(1 - Sigmoid(0.2)) * std::tanh(0.3)}));
}

TEST(Layers, BadInput) {
  const Tensor x = ones({2, 3}), three = ones({3}), four = ones({4});
  EXPECT_ERROR_HERE(layer_norm(x, four, four), ShapeError, "layer_norm", "(2, 3)", "(4,)");
  EXPECT_ERROR_HERE(layer_norm(x, three, four), ShapeError, "bias", "(3,)", "(4,)");
  EXPECT_ERROR_HERE(layer_norm(x.to(i32), three, three), ShapeError, "i32");
  EXPECT_ERROR_HERE(rms_norm(three, x), ShapeError, "rms_norm", "(2, 3)");
  EXPECT_ERROR_HERE(rms_norm(x, three, -1), ValueError, "epsilon", "-1");
  EXPECT_ERROR_HERE(dropout(x, 1.5), ValueError, "dropout", "1.5");
  EXPECT_ERROR_HERE(nn::GroupNorm(Parameters(), 3, 4), ValueError, "4 channels", "3 groups");
  EXPECT_ERROR_HERE(nn::GroupNorm(Parameters(), 2, 4)(x), ShapeError, "GroupNorm", "4", "(2, 3)");
  EXPECT_ERROR_HERE(nn::BatchNorm(Parameters(), 3, {.momentum = 2}), ValueError, "momentum", "2");
  const nn::BatchNorm norm(Parameters(), 3);
  EXPECT_ERROR_HERE(norm(ones({1, 3}), true), ShapeError, "two values", "(1, 3)");
  EXPECT_EQ(norm.num_batches_tracked.item(), 0);
  const nn::Embedding table(Parameters(), 3, 2);
  EXPECT_ERROR_HERE(eval(table(tensor({-1}))), ValueError, "Embedding", "index -1", "3 rows");
  EXPECT_ERROR_HERE(table(three), ShapeError, "f32");
  EXPECT_ERROR_HERE(nn::LstmCell(Parameters(), 3, 4)(x, {x, x}), ShapeError, "hidden", "(2, 4)");
  EXPECT_ERROR_HERE(nn::GruCell(Parameters(), 5, 4)(x), ShapeError, "GruCell", "(2, 3)");
}

}  // namespace
}  // namespace lull::test
