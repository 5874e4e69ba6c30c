// Stacked recurrent layers, CTC, padding rows, and the optimizers' further rules.
#include <cmath>

#include "tests/testing/testing.h"

namespace lull::test {
namespace {

TEST(Lstm, IsItsCellsInBothDirections) {
  const Parameters p, cells;
  const nn::Lstm lstm(p, 3, 4, {.bidirectional = true});
  const nn::LstmCell back(cells, 3, 4);
  for (const std::string name : {"weight_ih", "weight_hh", "bias_ih", "bias_hh"})
    cells.at(name).assign(p.at(name + "_l0_reverse"));
  const Tensor x = Stored({5, 2, 3});
  const auto [output, state] = lstm(x, {}, {.lengths = tensor({5, 2})});
  const nn::LstmState expected = back(x[{0, 1}], back(x[{1, 1}]));
  EXPECT_TRUE(Matches(output[{0, 1, Slice{4, 8}}], Read(expected.hidden)));
  EXPECT_TRUE(Matches(state.cell[{1, 1}], Read(expected.cell)));
  EXPECT_TRUE(Is(sum(abs(output[{Slice{2, 5}, 1}])), 0));
  EXPECT_ERROR_HERE(lstm(x, {ones({1, 2, 4})}), ShapeError, "(2, 2, 4)");
  EXPECT_ERROR(eval(lstm(x, {}, {.lengths = tensor({5, 6})}).output), ValueError, "length", "6");
}

TEST(Gru, HasPyTorchsNames) {
  const Parameters p;
  const nn::Gru gru(p, 3, 4, {.layers = 2, .batch_first = true, .bidirectional = true});
  EXPECT_EQ(p.at("weight_ih_l1_reverse").shape(), (Shape{12, 8}));
  EXPECT_EQ(gru(Stored({2, 5, 3})).output.shape(), (Shape{2, 5, 8}));
  EXPECT_EQ(gru(Stored({5, 3})).state.shape(), (Shape{4, 4}));
}

// Of the 27 equally likely paths, 6 spell "a", 5 spell "ab", and 1 spells "aa".
TEST(CtcLoss, CountsThePaths) {
  const Tensor logs = watch(full({3, 4, 3}, -std::log(3))),
               targets = tensor({{1, -1}, {1, 2}, {1, 1}, {2, 2}});
  const Tensor times = tensor({3, 3, 3, 2}), lengths = tensor({1, 2, 2, 2});
  EXPECT_TRUE(Is(exp(-ctc_loss(logs, targets, times, lengths, {.reduction = Reduction::none})) * 27,
                 {6, 5, 1, 0}));
  const Tensor total =
      ctc_loss(logs, targets, times, lengths, {.reduction = Reduction::sum, .zero_infinity = true});
  EXPECT_TRUE(Is(sum(gradient(total, logs), {0, 2}), {-3, -3, -3, 0}));
  EXPECT_ERROR(eval(ctc_loss(logs, targets, times, lengths, {.blank = 1})), ValueError,
               "holds the blank");
  EXPECT_ERROR(eval(ctc_loss(logs, targets, times, lengths + 1)), ValueError, "length", "3");
}

// With one label, an alignment is a run of it between blanks, so the sums can be listed.
TEST(CtcLoss, KeepsItsGradientsPrecisionOverALongInput) {
  constexpr int64_t kTime = 400;
  const Tensor logs = watch(ToTensor(Uniform({kTime, 1, 2}, -9, -1, 1)));
  const Values given = Read(logs).data;
  Values in_run(kTime);
  double total = 0;
  for (int64_t first = 0; first < kTime; ++first) {
    double odds = 1;
    for (int64_t last = first; last < kTime; ++last) {
      total += odds *= std::exp(given[2 * last + 1] - given[2 * last]);
      for (int64_t t = first; t <= last; ++t) in_run[t] += odds;
    }
  }
  const Array expected = Generate({kTime, 1, 2}, [&](const Dims& i) {
    return i[2] == 1 ? -in_run[i[0]] / total : in_run[i[0]] / total - 1;
  });
  const Tensor loss = ctc_loss(logs, tensor({{1}}), tensor({kTime}), tensor({1}));
  EXPECT_TRUE(Matches(gradient(loss, logs), expected, {1e-6, 1e-6}));
}

TEST(Embedding, LeavesItsPaddingRowAlone) {
  for (const Storage storage : {Storage::dense, Storage::row_sparse}) {
    const nn::Embedding table(Parameters(), 3, 2, {.padding_idx = -1, .gradient = storage});
    optim::Sgd({table.weight}, {.learning_rate = 1}).minimize(sum(table(tensor({2, 0, 2}))));
    EXPECT_TRUE(Is(table.weight[2], {0, 0}));
  }
}

TEST(Optimizers, NesterovAndRmsProp) {
  const Variable a(tensor(0.0)), b(tensor(0.0));
  optim::Sgd sgd({a}, {.learning_rate = 1, .momentum = 0.5, .nesterov = true});
  optim::RmsProp rms({b}, {.learning_rate = 1, .alpha = 0.75});
  for (int i = 0; i < 2; ++i) {
    sgd.minimize(a * 2);
    rms.minimize(b * 2);
  }
  EXPECT_TRUE(Is(a, -3 - 3.5));
  EXPECT_TRUE(Is(b, -2 - 2 / std::sqrt(1.75)));
  EXPECT_ERROR(optim::Sgd({a}, {.momentum = 0.5}).restore(sgd.state()), ValueError, "NesterovSgd");
}

TEST(LossScaler, KeepsSmallGradientsAndSkipsOverflows) {
  const Variable w(tensor(0.0));
  optim::Sgd sgd({w}, {.learning_rate = 1e9});
  optim::LossScaler scaler({.growth_interval = 2});
  const auto step = [&](double slope) { return scaler.minimize(sgd, w.to(f16).to(f32) * slope); };
  EXPECT_TRUE(step(0x1p-30));
  EXPECT_TRUE(Is(w, -1e9 * 0x1p-30));
  EXPECT_FALSE(step(1));
  EXPECT_TRUE(Is(w, -1e9 * 0x1p-30));
  EXPECT_EQ(scaler.scale(), 32768);
  EXPECT_TRUE(step(0));
  optim::LossScaler resumed({.growth_interval = 2});
  resumed.restore(scaler.state());
  EXPECT_TRUE(resumed.minimize(sgd, w * 0));
  EXPECT_EQ(resumed.scale(), 65536);
}

}  // namespace
}  // namespace lull::test
