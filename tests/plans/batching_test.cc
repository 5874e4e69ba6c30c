// Code for one example, in a loop, runs as a few kernels and gives the same results.
#include <cmath>
#include <cstdint>
#include <functional>
#include <random>
#include <string>
#include <utility>
#include <vector>

#include "tests/testing/testing.h"

namespace lull::test {
namespace {

constexpr Tolerance kClose = {2e-5, 1e-4};

// Runs it both ways, compares the results, and returns the kernels with and without batches.
std::pair<int64_t, int64_t> BothWays(const std::function<Tensors()>& make) {
  std::vector<Array> results[2];
  int64_t kernels[2] = {};
  for (const int batches : {0, 1}) {
    const ScopedConfig scoped({.memoize = false, .auto_batch = batches == 1});
    random::seed(7);
    eval(random::state());
    const Step step;
    Tensors tensors;
    kernels[batches] = StatsOf([&] { eval(tensors = make()); }).kernels_run;
    for (size_t i = 0; i < tensors.size(); ++i) {
      results[batches].push_back(Read(tensors[i]));
      EXPECT_TRUE(Matches(tensors[i], results[0][i], kClose)) << "result " << i;
    }
  }
  return {kernels[1], kernels[0]};
}

struct Forest {
  Forest() { eval({w, b}); }

  Tensor Encode(int64_t leaves, std::mt19937& draws) const {
    if (leaves == 1) return words[static_cast<int64_t>(draws() % 20)];
    const int64_t left = 1 + static_cast<int64_t>(draws() % (leaves - 1));
    return tanh(linear(concat({Encode(left, draws), Encode(leaves - left, draws)}, 1), w, b));
  }
  Tensor Loss(int trees) const {
    std::mt19937 draws(trees);
    Tensor loss = zeros({});
    for (int i = 0; i < trees; ++i)
      loss = loss + cross_entropy(Encode(2 + i % 11, draws), labels[i % 8]);
    return loss;
  }

  Variable w{Stored({8, 16}, 1) / 2}, b{Stored({8}, 2)}, words{Stored({20, 1, 8}, 3)};
  Tensor labels = ToTensor(Iota({8, 1}), i64);
};

TEST(Batching, EachExampleGetsItsOwnProduct) {
  const Array w = Sample({5, 7}, f32, -1, 1), x = Sample({40, 1, 5}, f32, -1, 1, 2);
  const Tensor weight = ToTensor(w), inputs = ToTensor(x);
  eval({weight, inputs});
  Tensors ys;
  for (int i = 0; i < 40; ++i) ys.push_back(tanh(matmul(inputs[i], weight)));
  EXPECT_EQ(MatmulsOf([&] { eval(ys); }).size(), 1);
  const Array expected = Map(MatMul(x, w, Dot), [](double y) { return std::tanh(y); });
  EXPECT_TRUE(Matches(stack(ys), expected, kClose));
}

TEST(Batching, UnlikeScalarsStayApart) {
  Tensors ys;
  for (int i = 0; i < 50; ++i) ys.push_back(ToTensor({{2}, {1.0 * i, -1.0 * i}}) + 0.25 * i);
  eval(ys);
  for (int i = 0; i < 50; ++i) EXPECT_TRUE(Is(ys[i], {1.25 * i, -0.75 * i}, kExact));
}

TEST(Batching, TheSignOfZeroSurvives) {
  const Tensor x = Stored({3});
  Tensors ys;
  for (int i = 0; i < 8; ++i) ys.push_back(abs(x) * (i % 2 == 0 ? 0.0 : -0.0));
  eval(ys);
  for (int i = 0; i < 8; ++i)
    EXPECT_TRUE(Identical(ys[i], {{3}, Values(3, i % 2 == 0 ? 0.0 : -0.0)}));
}

TEST(Batching, KernelsFollowTheDepthOfTreesAndNotTheirNumber) {
  const Forest forest;
  const auto with_trees = [&](int trees) {
    return BothWays(
        [&] { return gradients(forest.Loss(trees), {forest.w, forest.b, forest.words}); });
  };
  const auto [few, few_unbatched] = with_trees(22);
  const auto [many, many_unbatched] = with_trees(88);
  EXPECT_LT(many, few * 3 / 2);
  EXPECT_GT(many_unbatched, 3 * few_unbatched);
  EXPECT_LT(20 * many, many_unbatched);
}

TEST(Batching, ReadingTheLossFirstRepeatsNoMatmul) {
  const Forest forest;
  const auto flops = [](const std::function<void()>& body) {
    double total = 0;
    for (const KernelRecord& kernel : MatmulsOf(body)) total += kernel.flops;
    return total;
  };
  Tensor whole;
  const double at_once = flops([&] { whole = gradient(forest.Loss(22), forest.w); });
  clear_caches();
  Tensor in_two;
  EXPECT_EQ(flops([&] {
              const Tensor loss = forest.Loss(22);
              loss.item();
              in_two = gradient(loss, forest.w);
            }),
            at_once);
  EXPECT_TRUE(Matches(in_two, Read(whole), kClose));
}

TEST(Batching, ARecurrenceHasOneProductForItsInputsAndOneForEachWeight) {
  constexpr int kTime = 30;
  const Variable wx(Stored({12, 6}, 1)), wh(Stored({12, 12}, 2) / 3), b(Stored({12}, 3));
  const Tensor inputs = Stored({kTime, 4, 6}, 4);
  eval(wh);
  const auto slopes = [&] {
    Tensor h = ones({4, 12});
    for (int t = 0; t < kTime; ++t) h = tanh(linear(inputs[t], wx, b) + matmul(h, transpose(wh)));
    return gradients(sum(h), {wx, wh, b});
  };
  // One forward for each step, and one backward for each but the first.
  EXPECT_EQ(MatmulsOf([&] { slopes(); }).size(), 1 + kTime + (kTime - 1) + 2);
  BothWays(slopes);
}

TEST(Batching, SequencesOfDifferentLengthsShareEachStep) {
  const nn::LstmCell cell(Parameters(), 5, 6);
  const Tensor inputs = Stored({16, 12, 1, 5});
  eval({cell.weight_ih, cell.weight_hh, cell.bias_ih, cell.bias_hh});
  const auto [batched, unbatched] = BothWays([&] {
    Tensors losses;
    for (int i = 0; i < 16; ++i) {
      nn::LstmState state;
      for (int t = 0; t < 5 + i % 8; ++t) state = cell(inputs[{i, t}], state);
      losses.push_back(sum(square(state.hidden)));
    }
    return gradients(sum(stack(losses)), {cell.weight_ih, cell.weight_hh, cell.bias_hh});
  });
  EXPECT_LT(4 * batched, unbatched);
}

TEST(Batching, ImagesShareAConvolution) {
  const Variable filters(Stored({4, 2, 3, 3}));
  const Tensor images = Stored({12, 1, 2, 10, 10}, 2);
  const auto [batched, unbatched] = BothWays([&] {
    Tensor loss = zeros({});
    for (int i = 0; i < 12; ++i) loss += mean(max_pool2d(relu(conv2d(images[i], filters)), 2));
    return Tensors{loss, gradient(loss, filters)};
  });
  EXPECT_LT(3 * batched, unbatched);
}

TEST(Batching, DrawsAreThoseOfTheUnbatchedCode) {
  const Variable w(Stored({8, 8}));
  const Tensor inputs = Stored({10, 1, 8}, 2);
  BothWays([&] {
    Tensors ys;
    for (int i = 0; i < 10; ++i)
      ys.push_back(linear(dropout(linear(inputs[i], w), 0.5), w) + random::normal({8}));
    ys.push_back(gradient(sum(stack(ys)), w));
    return ys;
  });
}

TEST(Batching, DerivativesOfEveryOrderAndModeMatchFiniteDifferences) {
  const Tensor words = ToTensor(Sample({6, 1, 3}, f64, -1, 1), f64);
  const auto f = [](const Tensors& x) {
    Tensors level;
    // Rows that are used twice, once and never.
    for (int i = 0; i < 8; ++i) level.push_back(tanh(linear(x[0][i % 5], x[1])));
    Tensors next;
    for (int i = 0; i < 8; ++i)
      next.push_back(sin(linear(level[i * i % 7], x[1])) * level[(i + 3) % 4]);
    return Tensors{stack(next)};
  };
  const Tensor w = ToTensor(Sample({3, 3}, f64, -1, 1, 2), f64);
  check_gradients(f, {words, w}, 2);
  BothWays(
      [&] { return Tensors{hessian([&](const Tensor& v) { return sum(f({words, v})[0]); })(w)}; });
}

TEST(Batching, ANanBesideTheLossStaysOutOfItsGradient) {
  const Variable w(Stored({4, 4}));
  const Tensor good = Stored({8, 1, 4}, 2), bad = ToTensor({{8, 1, 4}, Values(32, kNan)});
  eval(bad);
  Variable metric(zeros({}), /*trainable=*/false);
  BothWays([&] {
    Tensor loss = zeros({});
    Tensor other = zeros({});
    for (int i = 0; i < 8; ++i) {
      loss += sum(linear(good[i], w));
      other += sum(linear(bad[i], w));
    }
    metric.assign(other);
    const Tensor slope = gradient(loss, w);
    EXPECT_EQ(sum(isnan(slope)).item<int>(), 0);
    return Tensors{slope};
  });
}

TEST(Batching, AnInfinityBehindAStepFunctionStaysOutOfTheGradient) {
  const Variable w(ones({4, 4}));
  Tensors xs;
  for (int i = 0; i < 8; ++i) eval(xs.emplace_back(full({1, 4}, i == 3 ? kInf : 1)));
  Tensor loss = zeros({});
  for (int i = 0; i < 8; ++i) loss += sum(i == 3 ? sign(matmul(xs[i], w)) : matmul(xs[i], w));
  EXPECT_TRUE(Matches(gradient(loss, w), {{4, 4}, Values(16, 7)}));
}

TEST(Batching, OpsThatWidenAreCutIntoBatchesThatFit) {
  const Tensor w = Stored({8, 1}), wide = Stored({1, 60'000}, 2), down = Stored({60'000, 1}, 3);
  const Tensor xs = Stored({600, 1, 8}, 4);
  Tensors results;
  for (int i = 0; i < 600; ++i) results.push_back(matmul(matmul(xs[i], w) * wide, down));
  const Tensor all = concat(std::exchange(results, {}));
  reset_peak_memory();
  eval(all);
  EXPECT_LT(memory().peak_bytes, 600 * 4 * 60'000 / 2);
}

TEST(Batching, AnExampleThatTheTargetDoesNotReachNeedsNoRule) {
  const auto straight = custom_gradient([](const Tensors& a) {
    return Custom{round(a[0]), [](const Tensor& dy) { return Tensors{dy}; }};
  });
  Variables w;
  Tensor loss = zeros({});
  for (int i = 0; i < 6; ++i) {
    w.emplace_back(ones({4, 4}));
    loss += sum(straight({matmul(w[i], w[i])}));
  }
  EXPECT_TRUE(Matches(gradient(loss, w[1]), {{4, 4}, Values(16, 8)}));
}

TEST(Batching, AnExampleThatDoesNotMoveHasNoTangent) {
  Tensors losses;
  for (int i = 0; i < 8; ++i) {
    Tensor x = watch(ones({1, 4}));
    const Tensor y = watch(full({4, 1}, i == 2 ? kInf : 0.25));
    if (i == 4) x = with_tangent(x, ones({1, 4}));
    losses.push_back(sum(tanh(matmul(x, y))));
  }
  EXPECT_TRUE(Is(tangent(stack(losses)), {0.0, 0.0, 0.0, 0.0, 0.419974, 0.0, 0.0, 0.0}));
}

TEST(Batching, EachExamplesOwnLargeArrayIsNotCopied) {
  constexpr int64_t kBytes = 4 * 240 * 256;
  Tensors tables;
  Tensors results;
  for (int i = 0; i < 32; ++i) eval(tables.emplace_back(Stored({240, 256}, i + 1)));
  for (int i = 0; i < 32; ++i) results.push_back(take(tables[i], tensor({i, 2 * i}, i64)));
  reset_peak_memory();
  const int64_t before = memory().bytes;
  eval(results);
  EXPECT_LT(memory().peak_bytes - before, 2 * kBytes);
}

TEST(Batching, SixteenBitTermsOfAGradientAreSummedInF32) {
  const Variable w(ones({16, 16}, bf16));
  BothWays([&] {
    Tensor loss = zeros({});
    for (int i = 0; i < 600; ++i) loss += sum(linear(full({1, 16}, 1 + i % 2, bf16), w)).to(f32);
    const Tensor slope = gradient(loss, w);
    EXPECT_TRUE(Matches(slope, {{16, 16}, Values(256, 900)}));
    return Tensors{slope};
  });
}

TEST(Batching, AGradientForOneExamplesValue) {
  const Variable w(Stored({4, 4}));
  const Tensor inputs = Stored({8, 1, 4}, 2);
  BothWays([&] {
    Tensors hidden;
    Tensor loss = zeros({});
    for (int i = 0; i < 8; ++i)
      loss += sum(linear(hidden.emplace_back(linear(inputs[i], w)), w)) * i;
    return gradients(loss, {hidden[3], hidden[5]});
  });
}

TEST(Batching, ABadLabelNamesItsOwnCallAndHarmsNoOther) {
  const Tensor logits = Stored({10, 1, 4});
  const Tensor labels = ToTensor({{10, 1}, {0, 1, 2, 3, 0, 1, 9, 3, 7, 1}}, i64);
  Tensors losses;
  for (int i = 0; i < 10; ++i) {
    const Scope scope("example" + std::to_string(i));
    losses.push_back(cross_entropy(logits[i], labels[i]));
  }
  EXPECT_THROW(eval(losses), ValueError);
  EXPECT_ERROR(losses[6].item(), ValueError, "label 9", "example6");
  EXPECT_ERROR(losses[8].item(), ValueError, "label 7", "example8");
  const Values row = Read(logits[7]).data;
  EXPECT_TRUE(Matches(losses[7], {{}, {LogSumExp(row) - row[3]}}));
}

TEST(Batching, WhatSharesALoopAlreadyIsLeftAlone) {
  const Tensor x = Stored({100});
  Tensor y = zeros({91});
  for (int i = 0; i < 9; ++i) y += (i + 1.0) * x[Slice{i, i + 91}];
  EXPECT_EQ(StatsOf([&] { eval(y); }).kernels_run, 1);
}

TEST(Batching, UpdatesStayInPlace) {
  Variables variables;
  for (int i = 0; i < 12; ++i) variables.emplace_back(Stored({16}, i + 1));
  Tensors values;
  for (Variable& variable : variables) {
    variable *= 0.5;
    values.push_back(variable);
  }
  EXPECT_EQ(explain(values).find("gather"), std::string::npos);
}

}  // namespace
}  // namespace lull::test
