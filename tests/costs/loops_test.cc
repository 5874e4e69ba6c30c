// Laziness never costs more than eager evaluation: loops that read little, or nothing.
#include <gtest/gtest.h>
#include <unistd.h>

#include <cmath>
#include <fstream>
#include <thread>
#include <vector>

#include "lull/lull.h"
#include "tests/costs/cost.h"
#include "tests/testing/testing.h"

namespace lull::test {
namespace {

Tensor Batch(int64_t size, float value) { return from_data(std::vector(size, value), {size}); }

TEST(State, ThatIsReadOnlyThroughASummaryIsComputedOnce) {
  for (const bool with_step : {false, true}) {
    Tensor x = Batch(10'000, 1);
    const int64_t nodes = memory().nodes;
    const Cost cost = CostOf([&] {
      for (int i = 0; i < 1000; ++i) {
        std::optional<Step> step;
        if (with_step) step.emplace();
        x = cos(x);
        sum(x).item();
      }
    });
    EXPECT_LE(cost.elements, 1000 * (2 * 10'000 + 10));
    EXPECT_LE(cost.plans, 2);
    EXPECT_LE(memory().nodes, nodes + 2);
    EXPECT_NEAR(x[0].item(), 0.7390851, 1e-6);  // The Dottie number.
  }
}

TEST(State, WhoseHistoryNoGradientReachesIsNotWalked) {
  Variable w(zeros({})), source(ones({}));
  optim::Sgd sgd({w}, {.learning_rate = 0.25});
  Tensor target = zeros({});
  const Cost cost = CostOf([&] {
    for (int i = 0; i < 200; ++i) {
      target = 0.5 * target + source;
      sgd.minimize(square(w - stop_gradient(target)));
    }
  });
  EXPECT_LE(cost.plans, 5);
  EXPECT_NEAR(w.value().item(), 2, 1e-6);
  EXPECT_NEAR(gradient(target, source).item(), 2, 1e-6);
}

TEST(State, OfNewtonsMethodStaysShort) {
  const Tensor a = Batch(1000, 2);
  Tensor x = Batch(1000, 1);
  const int64_t nodes = memory().nodes;
  const Cost cost = CostOf([&] {
    for (int i = 0; i < 500; ++i) {
      const Tensor next = 0.5 * (x + a / x);
      allclose(next, x);
      x = next;
    }
  });
  EXPECT_LE(cost.plans, 4);
  EXPECT_LE(memory().nodes, nodes + 8);
  EXPECT_NEAR(x[7].item(), std::sqrt(2.0), 1e-6);
}

TEST(State, WhoseOldValuesAreHeldIsComputedTwiceAtMost) {
  Tensors path = {Batch(1000, 0)};
  const Cost cost = CostOf([&] {
    for (int i = 0; i < 300; ++i) sum(path.emplace_back(-(-path.back()) + 1)).item();
  });
  EXPECT_LE(cost.elements, 300 * 1000 * (2 * 3 + 1));
  EXPECT_EQ(path[299][0].item(), 299);
}

TEST(Pinning, ATotalOfNewBatchesRunsInFlatMemory) {
  for (const bool with_step : {false, true}) {
    Tensor total = zeros({}, f64);
    const Cost cost = CostOf([&] {
      for (int i = 0; i < 1000; ++i) {
        std::optional<Step> step;
        if (with_step) step.emplace();
        total += sum(Batch(100'000, 1));
      }
    });
    EXPECT_LT(cost.peak_bytes, 24 * kMegabyte);  // Of 400.
    EXPECT_LE(cost.plans, 3);
    EXPECT_EQ(total.item(), 1e8);
  }
}

TEST(Pinning, CountingCorrectPredictionsKeepsNoHistory) {
  const Variable w(eye(256));
  const Tensor labels = zeros({256}, i64);
  Tensor correct = zeros({}, i64);
  const Cost cost = CostOf([&] {
    for (int i = 0; i < 500; ++i) {
      const Tensor logits = matmul(tanh(matmul(reshape(Batch(256 * 256, 1), {256, 256}), w)), w);
      mean(logits).item();
      correct += sum(argmax(logits, 1) == labels);
    }
  });
  EXPECT_LT(cost.peak_bytes, 32 * kMegabyte);  // Of 390.
  EXPECT_EQ(correct.item<int64_t>(), 500 * 256);
}

TEST(Pinning, AnAverageOfWeightsOutsideTheStepRunsInFlatMemory) {
  Variable w(zeros({100'000}));
  optim::Sgd sgd({w}, {.learning_rate = 1});
  Tensor total = zeros({100'000});
  const Cost cost = CostOf([&] {
    for (int i = 0; i < 1000; ++i) {
      {
        const Step step;
        sgd.minimize(-sum(w));
      }
      total += stop_gradient(w);
    }
  });
  EXPECT_LT(cost.peak_bytes, 24 * kMegabyte);  // Of 400.
  EXPECT_EQ(total[5].item(), 1000 * 1001 / 2);
}

TEST(Pinning, BatchesFromAnotherThreadCountToo) {
  Tensor total = zeros({}, f64);
  const Cost cost = CostOf([&] {
    for (int i = 0; i < 400; ++i) {
      Tensor batch;
      std::thread([&] { batch = Batch(250'000, 1); }).join();
      total += sum(batch);
    }
  });
  EXPECT_LT(cost.peak_bytes, 32 * kMegabyte);  // Of 400.
  EXPECT_EQ(total.item(), 1e8);
}

TEST(Pinning, SoDoFiles) {
  const std::string path = testing::TempDir() + "batch.safetensors";
  save(path, {{"x", Batch(250'000, 1)}});
  Tensor total = zeros({}, f64);
  const Cost cost = CostOf([&] {
    for (int i = 0; i < 400; ++i) total += sum(load(path).at("x"));
    eval(total);
  });
  EXPECT_LT(cost.peak_bytes, 32 * kMegabyte);  // Of 400.
  EXPECT_EQ(total.item(), 1e8);
}

TEST(Pinning, RowsThatWereReadDoNotKeepTheirArrays) {
  Tensors rows;
  const Cost cost = CostOf([&] {
    for (int i = 0; i < 400; ++i) {
      const Tensor batch = reshape(Batch(250'000, static_cast<float>(i)), {1000, 250});
      eval(batch);
      sum(rows.emplace_back(batch[3])).item();
    }
  });
  EXPECT_LT(cost.peak_bytes, 32 * kMegabyte);  // Of 400.
  EXPECT_EQ(rows[77][0].item(), 77);
}

TEST(Pinning, AChainOverOneLargeInputStillFuses) {
  const Stats added = StatsOf([] {
    Tensor x = Batch(10'000'000, 1);
    for (int i = 0; i < 20; ++i) x = x + 1;
    EXPECT_EQ(max(x).item(), 21);
  });
  EXPECT_EQ(added.forced_flushes, 0);
  EXPECT_EQ(added.kernels_run, 1);
}

TEST(Pinning, ATrainingStepOnLargeBatchesIsOneFlush) {
  Variable w(zeros({1000}));
  optim::Sgd sgd({w});
  const Stats added = StatsOf([&] {
    for (int i = 0; i < 4; ++i) {
      const Step step;
      Tensor loss = zeros({});
      for (int part = 0; part < 4; ++part)
        loss += mean(reshape(Batch(4'000'000, 1), {4000, 1000}) * w);
      sgd.minimize(loss);
    }
  });
  EXPECT_EQ(added.flushes, 4);
}

TEST(Nodes, ALoopThatReadsNothingKeepsFewAndRepeatsItsPlans) {
  const int64_t before = memory().nodes;
  int64_t most = 0;
  Tensor x = zeros({4}), y = x;
  const Cost cost = CostOf([&] {
    for (int i = 0; i < 300'000; ++i) {
      x = x + 1;
      y = maximum(y, x) - 1;
      y = y * 1 + 1;
      if (i % 5000 == 0) most = std::max(most, memory().nodes - before);
    }
  });
  EXPECT_LT(most, 200'000);  // Of 2,700,000.
  EXPECT_LE(cost.plans, 4);
  EXPECT_EQ(y[0].item(), 300'000);
}

int64_t ResidentBytes() {
  int64_t size = 0, resident = 0;
  std::ifstream("/proc/self/statm") >> size >> resident;
  return resident * sysconf(_SC_PAGESIZE);
}

TEST(Nodes, AreGivenBack) {
  const Tensor x = watch(ones({4})), survivor = x * 3;
  clear_caches();
  const int64_t before = ResidentBytes();
  for (int round = 0; round < 2; ++round) {
    {
      Tensor y = x;
      for (int i = 0; i < 1'000'000; ++i) y = y + 1;
      EXPECT_GT(ResidentBytes(), before + 300 * kMegabyte);
    }
    clear_caches();
    EXPECT_LT(ResidentBytes(), before + 16 * kMegabyte);
  }
  EXPECT_TRUE(Is(gradient(sum(survivor), x), {3, 3, 3, 3}));
}

Tensor RowsAt(int64_t first, int64_t table) {
  return row_sparse(ones({16, 8}), arange(16, i64) + first, {table, 8});
}

TEST(SparseSums, OfTheSameRowsStaySmall) {
  const auto cost_of = [](int n) {
    return CostOf([n] {
      Tensor total = RowsAt(0, 1'000'000);
      for (int i = 1; i < n; ++i) total = total + RowsAt(0, 1'000'000);
      const Tensors all = parts(total);
      EXPECT_EQ(all[0].shape(), Shape({16, 8}));
      EXPECT_TRUE(all_of(all[0] == n));
    });
  };
  const Cost few = cost_of(300), many = cost_of(3000);
  EXPECT_LT(many.elements, 12 * few.elements);
  EXPECT_LE(many.plans, few.plans + 2);
  EXPECT_LT(many.peak_bytes, 2 * few.peak_bytes);
}

TEST(SparseSums, OfNewRowsAreNotSortedForEachTerm) {
  const auto cost_of = [](int n) {
    return CostOf([n] {
      Tensor total = RowsAt(0, 1'000'000);
      for (int i = 1; i < n; ++i) total = total - RowsAt(8 * i, 1'000'000);
      const Tensors all = parts(total);
      EXPECT_TRUE(all_of(all[1] == arange(8 * n + 8, i64)));
      EXPECT_TRUE(Is(all[0][{Slice{7, 18, 5}, 0}], {1, 0, -2}));
    });
  };
  EXPECT_LT(cost_of(3000).elements, 16 * cost_of(300).elements);
}

TEST(SparseSums, KeepNoHistoryPastNoGrad) {
  const Tensor values = watch(ones({1, 2}));
  const Tensor row = row_sparse(values, tensor({3}), {5, 2});
  const auto other = [] { return row_sparse(ones({1, 2}), tensor({1}), {5, 2}); };
  const Tensor tracked = row + other();
  Tensor cut;
  {
    const NoGrad no_grad;
    cut = tracked + other();
  }
  EXPECT_TRUE(Is(gradient(sum(cut + tracked), values), {{1, 1}}));
}

TEST(State, ThatIsReadAtIrregularGapsBuildsFewPlans) {
  for (const bool adds_batches : {false, true}) {
    Tensor total = zeros({100});
    int64_t steps = 0;
    const Cost cost = CostOf([&] {
      for (int gap = 1; gap <= 150; ++gap) {
        for (int i = 0; i < gap; ++i, ++steps)
          total = adds_batches ? total + max(Batch(100, 1)) : abs(total) + 1;
        EXPECT_EQ(mean(total).item(), steps);
      }
    });
    EXPECT_LE(cost.plans, 25);
  }
}

TEST(State, ThatFollowsAGradientAndIsReadAtIrregularGapsBuildsFewPlans) {
  const Function slope = grad([](const Tensor& x) { return 2 * x; });
  Tensor x = zeros({16});
  int64_t steps = 0;
  const Cost cost = CostOf([&] {
    for (int gap = 1; gap <= 150; ++gap) {
      for (int i = 0; i < gap; ++i, ++steps) x = stop_gradient(x + slope(x));
      EXPECT_EQ(mean(x).item(), 2 * steps);
    }
  });
  EXPECT_LE(cost.plans, 25);
}

TEST(State, OfSeveralLargeTensorsIsNotHeldThreeTimes) {
  constexpr int64_t kFields = 12, kSize = 2 * kMegabyte;
  const Cost cost = CostOf([] {
    Tensors fields;
    for (int i = 0; i < kFields; ++i) fields.push_back(Batch(kSize, 1));
    for (int step = 0; step < 4; ++step) {
      for (int i = 0; i < kFields; ++i)
        fields[i] = 0.5 * (fields[i] + roll(fields[(i + 1) % kFields], 1, 0));
    }
    eval(fields);
    EXPECT_TRUE(all_of(fields[0] == 1));
  });
  EXPECT_LE(cost.peak_bytes, 2 * (kFields + 3) * 4 * kSize);  // Eagerly, with three temporaries.
}

TEST(Roll, BuildsOnePlanForAllShifts) {
  const Tensor x = watch(arange(100, f32));
  eval(x);
  const Cost cost = CostOf([&] {
    for (int64_t shift = -150; shift < 150; ++shift) {
      const int64_t source = (200 - shift) % 100;
      EXPECT_EQ(argmax(gradient(roll(x, shift, 0)[0], x)).item(), source);
    }
  });
  EXPECT_LE(cost.plans, 2);
}

TEST(NestedScans, AreNotComputedAgainAtEachLevel) {
  constexpr int kDepth = 10;
  const Tensor w = watch(ones({1000}));
  const std::function<Tensor(const Tensor&, int)> nest = [&](const Tensor& x, int depth) {
    const auto body = [&](const Tensors&, const Tensors& states) {
      return LoopResult{.states = {nest(states[0], depth - 1)}};
    };
    return depth == 0 ? x * w : scan(body, {zeros({2})}, {x}).states[0];
  };
  Tensor grad;
  const Cost cost = CostOf([&] { grad = gradient(sum(nest(ones({1000}), kDepth)), w); });
  EXPECT_TRUE(all_of(grad == 1 << kDepth));
  // A host loop has one product in each iteration, and its gradient two and a sum.
  EXPECT_LE(cost.elements, 3 * 4 * (w.size() << kDepth));
}

}  // namespace
}  // namespace lull::test
