// A pure expression over unchanged inputs runs once across steps, and nothing else is ever served.
#include <algorithm>
#include <atomic>
#include <cmath>
#include <cstdint>
#include <functional>
#include <string>
#include <thread>
#include <vector>

#include "tests/testing/testing.h"

namespace lull::test {
namespace {

// Large enough that one product is worth keeping on any device.
constexpr int64_t kSide = 1024, kRows = 8;
constexpr int64_t kRowsBytes = 4 * kRows * kSide;

class Memo : public testing::Test {
 protected:
  Memo() {
    clear_caches();
    eval(frozen);
  }

  // The matmuls that a step runs for it.
  static int64_t MatmulsFor(const std::function<Tensor()>& make) {
    return std::ssize(MatmulsOf([&] {
      const lull::Step step;
      eval(make());
    }));
  }

  Tensor Features(const Tensor& x) const { return tanh(linear(tanh(linear(x, frozen)), frozen)); }

  Variable frozen{Stored({kSide, kSide}) / 16, /*trainable=*/false};
  Tensor batches = Stored({3, kRows, kSide}, 2);
  double drift = 1;
};

TEST_F(Memo, AFrozenModelRunsTwiceOnEachBatchAndThenNoMore) {
  std::vector<Array> first;
  for (int epoch = 0; epoch < 4; ++epoch) {
    for (int i = 0; i < 3; ++i) {
      Tensor y;
      // Only the sign changes, so each step has a new result, with bits that can be compared.
      const Tensor sign = ToTensor({{}, {epoch % 2 == 0 ? 1.0 : -1.0}});
      const int64_t hits = stats().memo_hits;
      EXPECT_EQ(MatmulsFor([&] { return y = sum(Features(batches[i]), 0) * sign; }),
                epoch < 2 ? 2 : 0);
      if (epoch >= 2) {
        EXPECT_EQ(stats().memo_hits, hits + 1);
      }
      if (epoch == 0) first.push_back(Read(y));
      EXPECT_TRUE(Identical(y * sign, first[i]));
    }
  }
}

TEST_F(Memo, ItServesTheBitsThatTheKernelsGive) {
  const auto make = [&] { return softmax(Features(batches[1])) * sum(Features(batches[0])); };
  const Array expected = [&] {
    const ScopedConfig scoped({.memoize = false});
    for (int i = 0; i < 3; ++i) EXPECT_GT(MatmulsFor(make), 0);
    EXPECT_EQ(memory().memo_bytes, 0);
    return Read(make());
  }();
  for (int i = 0; i < 4; ++i) EXPECT_TRUE(Identical(make(), expected));
  EXPECT_EQ(MatmulsFor(make), 0);
}

TEST_F(Memo, AWriteInvalidatesExactlyWhatDependsOnIt) {
  Variable second(Stored({kSide, kSide}, 3) / 16, /*trainable=*/false);
  const auto make = [&] { return sum(linear(tanh(linear(batches[0], frozen)), second), 0); };
  const auto settle = [&] {
    for (int i = 0; i < 3; ++i) MatmulsFor(make);
    EXPECT_EQ(MatmulsFor(make), 0);
  };
  eval(second);
  settle();
  Array before = Read(make());
  // Once the first layer is the last that repeats, it is kept.
  for (int i = 0; i < 3; ++i) {
    second *= 2;
    eval(second);
    Tensor y;
    EXPECT_EQ(MatmulsFor([&] { return y = make(); }), i == 0 ? 2 : 1);
    before = Map(before, [](double x) { return 2 * x; });
    EXPECT_TRUE(Identical(y, before));
  }
  settle();
  frozen.assign(zeros({kSide, kSide}));
  EXPECT_TRUE(Matches(make(), {{kSide}, Values(kSide)}, kExact));
}

TEST_F(Memo, ATableThatEachStepRebuilds) {
  const auto table = [] {
    const Tensor angles = expand_dims(arange(512, f32), 1) * exp(arange(512, f32) * -0.02);
    return where(arange(512) % 2 == 0, sin(angles), cos(angles));
  };
  const Array expected = Read(table());
  for (int i = 0; i < 4; ++i) {
    const lull::Step step;
    // It has the table's own shape, and so could share its loop.
    const Tensor x = Stored({512, 512}, i + 1);
    const Tensor y = x * 0 + table();
    const Stats used = StatsOf([&] { eval(y); });
    if (i >= 2) {
      EXPECT_EQ(used.kernels_run, 1);
    }
    EXPECT_TRUE(Matches(y, expected, kExact));
  }
}

TEST_F(Memo, AWeightThatIsScaledOrFoldedOrTransposedAtEachUse) {
  const Tensor narrow = frozen.value().to(bf16), variance = abs(Stored({kSide, 1}, 5)) + 1;
  eval({narrow, variance});
  const std::vector<std::function<Tensor()>> weights = {
      [&] { return narrow.to(f32) * 2; }, [&] { return frozen * rsqrt(variance); },
      [&] { return reshape(flatten(transpose(frozen)), {kSide, kSide}); }};
  for (const auto& weight : weights) {
    Tensor x;
    Tensor y;
    for (int i = 0; i < 4; ++i) {
      y = linear(x = Stored({kRows, kSide}, i + 1), weight());
      EXPECT_EQ(StatsOf([&] { eval(y); }).kernels_run == 1, i >= 2);
    }
    const ScopedConfig scoped({.memoize = false});
    EXPECT_TRUE(Identical(y, Read(linear(x, weight()))));
  }
}

TEST_F(Memo, AWeightIsHeldOnceInItsOwnType) {
  for (const DType dtype : {f32, bf16, f16}) {
    const Tensor w = frozen.value().to(dtype),
                 filters = reshape(w[Slice{0, 576}], {256, 256, 3, 3});
    eval({w, filters});
    for (int i = 0; i < 4; ++i) {
      const Tensor x = Stored({kRows + 100, kSide}, i + 1).to(dtype),
                   image = Stored({1, 256, 8, 8}, i + 1).to(dtype);
      eval({x, image});
      const Stats used =
          StatsOf([&] { eval({linear(x, w), matmul(x, w), conv2d(image, filters)}); });
      EXPECT_EQ(used.memo_hits, 0);
      EXPECT_EQ(memory().memo_bytes, 0);
    }
  }
}

TEST_F(Memo, PlansOfOtherShapesShareAValue) {
  for (int64_t rows = 1; rows < 6; ++rows) {
    const Tensor x = Stored({rows + 10, 1}, rows);
    EXPECT_EQ(MatmulsFor([&] { return x * sum(Features(batches[0]), 0); }), rows < 3 ? 2 : 0);
  }
}

TEST_F(Memo, AValueThatIsReadInBetweenStillRepeats) {
  for (int i = 0; i < 4; ++i) {
    const auto make = [&] {
      const Tensor between = Features(batches[0]);
      eval(between);
      return Features(between);
    };
    EXPECT_EQ(MatmulsFor(make), i < 2 ? 4 : 0);
  }
}

TEST_F(Memo, TheUnchangedLoopOfASimulation) {
  const auto simulate = [](const Tensor& start, double rate) {
    const auto body = [&](const Tensors&, const Tensors& x) {
      return LoopResult{.states = {x[0] + rate * roll(x[0], 1, 0)}};
    };
    return scan(body, {zeros({20})}, {start}).states[0];
  };
  for (int i = 0; i < 5; ++i) {
    const lull::Step step;
    const Tensor y = simulate(simulate(ones({64}), 0.1), 0.01 * i);
    EXPECT_EQ(explain({y}).find("# memo: loop") != std::string::npos, i >= 2);
    const Stats used = StatsOf([&] { eval(y); });
    EXPECT_EQ(used.memo_hits > 0, i >= 2);
    EXPECT_TRUE(Matches(y, {{64}, Values(64, std::pow(1.1 * (1 + 0.01 * i), 20))}));
  }
}

TEST_F(Memo, ScalarsAreComparedByTheirBits) {
  const Tensor x = abs(batches[0]) + 1, ones_ = abs(frozen) + 1;
  eval({x, ones_});
  for (int i = 0; i < 8; ++i) {
    const double zero = i % 2 == 0 ? 0.0 : -0.0;
    EXPECT_EQ(sum(linear(1 / (x * zero), ones_)).item(), i % 2 == 0 ? kInf : -kInf);
  }
  EXPECT_GT(memory().memo_bytes, 0);
}

TEST_F(Memo, DrawsAreNeverServed) {
  for (int i = 0; i < 4; ++i) {
    random::seed(3);
    eval(random::state());
    EXPECT_EQ(MatmulsFor([&] { return Features(random::normal({kRows, kSide})); }), 2);
  }
}

TEST_F(Memo, AUsersKernelRunsEveryTime) {
  std::atomic<int> runs = 0;
  const auto count = custom_op({.run = [&](const KernelInputs&, const KernelResult& result) {
    std::ranges::fill(result.as<float>(), static_cast<float>(++runs));
  }});
  for (int i = 1; i <= 5; ++i) EXPECT_EQ(max(count({Features(batches[0])})).item(), i);
}

TEST_F(Memo, AnErrorIsThrownEveryTime) {
  const Tensor indices = ToTensor({{kRows}, Values(kRows, kSide)}, i64);
  eval(indices);
  for (int i = 0; i < 4; ++i)
    EXPECT_ERROR(eval(Features(take(frozen, indices))), ValueError, "out of range");
}

TEST_F(Memo, ItPinsNoInputAndGoesWithThem) {
  const Memory before = memory();
  {
    const Tensor x = Stored({kRows, kSide}, 9);
    const Tensor w = Stored({kSide, kSide}, 10);
    for (int i = 0; i < 3; ++i) eval(tanh(linear(x, w)));
    EXPECT_GE(memory().memo_bytes, kRowsBytes);
  }
  EXPECT_EQ(memory().memo_bytes, 0);
  EXPECT_EQ(memory().bytes, before.bytes);
}

TEST_F(Memo, AnUpdateStaysInPlace) {
  for (int i = 0; i < 3; ++i) eval(Features(batches[0]));
  frozen *= 2;
  EXPECT_NE(explain({frozen}).find("in place"), std::string::npos);
  eval(frozen);
  EXPECT_EQ(memory().memo_bytes, 0);
}

TEST_F(Memo, WritingAVariableMadeFromItChangesNoLaterValue) {
  const Array expected = Read(Features(batches[0]));
  for (int i = 0; i < 4; ++i) {
    Variable copy(Features(batches[0]));
    EXPECT_TRUE(Identical(copy, expected));
    copy += 1;
    eval(copy);
  }
}

TEST_F(Memo, ACycleThatDoesNotFitStillHitsWithinTheBudget) {
  constexpr int64_t kBudget = 100'000, kCount = 60;
  const ScopedConfig scoped({.memo_limit = kBudget});
  const Tensor rows = Stored({kCount, 1, kSide}, 4);
  int64_t hits = 0;
  for (int epoch = 0; epoch < 5; ++epoch) {
    hits = StatsOf([&] {
             for (int i = 0; i < kCount; ++i) {
               eval(linear(rows[i], frozen));
               ASSERT_LE(memory().memo_bytes, kBudget);
             }
           }).memo_hits;
  }
  EXPECT_GT(hits, kBudget / (4 * kSide) / 2);
  EXPECT_LT(hits, kCount);
}

TEST_F(Memo, WhatSavesMoreForItsSizeTakesTheRoom) {
  const ScopedConfig scoped({.memo_limit = 40'000});
  const Tensor rows = Stored({20, 1, kSide}, 4);
  for (int i = 0; i < 3 * 20; ++i) eval(linear(rows[i % 20], frozen));
  const auto costly = [&] {
    Tensor y = rows[0];
    for (int layer = 0; layer < 6; ++layer) y = linear(y, frozen);
    return y;
  };
  for (int i = 0; i < 4; ++i) MatmulsFor(costly);
  EXPECT_EQ(MatmulsFor(costly), 0);
}

TEST_F(Memo, ItYieldsBeforeAMemoryError) {
  constexpr int64_t kBytes = 4 * kSide * kSide;
  const auto doubled = [&] { return linear(batches[0][0] * (drift += 1), sin(frozen)); };
  for (int i = 0; i < 3; ++i) eval(doubled());
  ASSERT_GE(memory().memo_bytes, kBytes);
  const ScopedConfig scoped({.memory_limit = memory().bytes + kBytes * 3 / 2, .memo_limit = -1});
  ASSERT_GE(memory().memo_bytes, kBytes);
  EXPECT_NO_THROW(eval(frozen + 1));
  EXPECT_EQ(memory().memo_bytes, 0);
  for (int i = 0; i < 4; ++i) EXPECT_NO_THROW(eval(doubled()));
}

TEST_F(Memo, ExplainShowsWhatItSpares) {
  const auto make = [&] { return sum(Features(batches[0]), 0) * (drift += 1); };
  for (int i = 0; i < 3; ++i) {
    const Tensor y = make();
    const std::string text = explain({y});
    EXPECT_EQ(text.starts_with("# memo: "), i == 2) << text;
    eval(y);
  }
  clear_caches();
  EXPECT_EQ(memory().memo_bytes, 0);
  EXPECT_EQ(MatmulsFor(make), 2);
}

TEST_F(Memo, ThreadsShareItWhileItsInputsAreWritten) {
  const Device device = batches.device();
  Variable scale(ones({kSide, kSide}));
  const Tensor x = ones({1, kSide});
  eval({x, scale});
  std::vector<std::jthread> threads;
  threads.reserve(4);
  for (int i = 0; i < 4; ++i) {
    threads.emplace_back([&, i] {
      const Defaults on(device);
      for (int round = 0; round < 12; ++round) {
        const lull::Step step;
        const Tensor w = scale;
        const Tensor y = linear(x, w);
        EXPECT_EQ((y[{0, round}].item()), kSide * (w[{0, 0}].item()));
        if (i == 0 && round % 4 == 3) scale += 1;
      }
    });
  }
}

// On a GPU the second step takes the variable before the first has answered.
TEST_F(Memo, AStepThatRunsAheadOverwritesNothingOfIts) {
  const Array expected = Read(Features(batches[0]));
  Variable w(zeros({kRows, kSide})), other(zeros({1, 4}));
  optim::Sgd first({other}, {.learning_rate = 1}), second({w}, {.learning_rate = 1});
  const Tensor label = tensor({1}, i64);
  eval({w, other, label});
  for (int episode = 0; episode < 6; ++episode) {
    const lull::Step step;
    w.assign(Features(batches[0]));
    first.minimize(cross_entropy(other, label));
    second.minimize(sum(w));
    EXPECT_TRUE(Matches(w, Map(expected, [](double x) { return x - 1; }))) << episode;
  }
}

TEST_F(Memo, ALoopThatPassedALaxerDebugModeIsCheckedAgain) {
  const Tensor x = Stored({64, 64}) + 100;
  eval(x);
  const auto run = [&](bool infinities) {
    const DebugMode debug({.infinities = infinities});
    const auto body = [](const Tensors& items, const Tensors& states) {
      return LoopResult{{}, {states[0] + tanh(exp(items[0]))}};
    };
    eval(scan(body, {x}, {zeros({64})}).states[0]);
  };
  for (int i = 0; i < 5; ++i) run(false);
  EXPECT_ERROR(run(true), ValueError, "exp");
}

TEST_F(Memo, TensorsThatWereComputedAlikeDoNotEvictEachOther) {
  Tensors twins;
  for (int i = 0; i < 2; ++i) eval(twins.emplace_back(linear(batches[0], frozen)));
  const auto run = [&] {
    for (int i = 0; i < 20; ++i) eval(sum(Features(twins[i % 2])) * (drift += 1));
  };
  EXPECT_LE(MatmulsOf(run).size(), 2 * 13);
}

TEST_F(Memo, TheZerosOfAGradientAreFilledAndNotCopied) {
  const Variable table(Stored({50'000, 64}));
  optim::Sgd sgd({table});
  for (int i = 0; i < 5; ++i) {
    const lull::Step step;
    sgd.minimize(sum(tanh(take(table, random::integers(50'000, {64})))));
  }
  EXPECT_LT(memory().memo_bytes, 4 * 50'000 * 64);
}

TEST_F(Memo, CopiesThatRecurRarelyAreNotKept) {
  const Tensor rows = Stored({200, 16, 256}, 4);
  for (int i = 0; i < 3 * 100; ++i) {
    const Tensor window = rows[Slice{i % 100, i % 100 + 8}];
    eval(sum(concat({window, window}) * (drift += 1)));
  }
  EXPECT_LT(memory().memo_bytes, 1 << 20);
}

TEST_F(Memo, ABadBudgetIsRefused) {
  EXPECT_ERROR(configure({.memo_limit = -2}), ValueError, "memo_limit", "-2");
}

}  // namespace
}  // namespace lull::test
