// What runs and when, shown by counting kernels, flushes and bytes.
#include <algorithm>
#include <cmath>
#include <set>
#include <sstream>
#include <thread>

#include "tests/testing/testing.h"

namespace lull::test {
namespace {

int64_t KernelsOf(const std::function<void()>& body) { return StatsOf(body).kernels_run; }

// The most memory that body uses beyond what was in use before it.
int64_t PeakOf(const std::function<void()>& body) {
  reset_peak_memory();
  const int64_t before = memory().bytes;
  body();
  return memory().peak_bytes - before;
}

TEST(Laziness, RecordingRunsNoKernel) {
  const Tensor x = Stored({8, 8});
  Variable v(Stored({8}));
  const int64_t bytes = memory().bytes;
  Tensor y;
  const Stats added = StatsOf([&] {
    Step step;
    y = softmax(matmul(x, transpose(x)) + random::normal({8}))[Slice{1, 5}] * v;
    v += sum(y, 0);
    EXPECT_EQ(y.shape(), Shape({4, 8}));
    EXPECT_EQ(y.dtype(), f32);
  });
  EXPECT_GE(added.nodes_recorded, 7);
  EXPECT_EQ(added.kernels_run, 0);
  EXPECT_EQ(added.flushes, 0);
  EXPECT_EQ(added.plans_built, 0);
  EXPECT_EQ(memory().bytes, bytes);
  EXPECT_FALSE(y.is_evaluated());
  EXPECT_GT(KernelsOf([&] { eval(v); }), 0);
}

TEST(Laziness, EachKindOfReadRunsAValueOnce) {
  const std::function<void(const Tensor&)> reads[] = {
      [](const Tensor& y) { y.item(); }, [](const Tensor& y) { y.to_vector(); },
      [](const Tensor& y) { eval(y); }, [](const Tensor& y) { EXPECT_TRUE(static_cast<bool>(y)); },
      [](const Tensor& y) { std::ostringstream() << y; }};
  for (const auto& first : reads) {
    const Tensor y = exp(Stored({1}));
    const Stats once = StatsOf([&] { first(y); });
    EXPECT_EQ(once.flushes, 1);
    EXPECT_EQ(once.kernels_run, 1);
    EXPECT_TRUE(y.is_evaluated());
    const Stats again = StatsOf([&] {
      for (const auto& read : reads) read(y);
    });
    EXPECT_EQ(again.flushes, 0);
    EXPECT_EQ(again.kernels_run, 0);
  }
}

TEST(Laziness, ValueThatIsDroppedOrNotNeededNeverRuns) {
  const Tensor x = Stored({16, 16}), held = matmul(x, x);
  const int64_t nodes = memory().nodes;
  const int64_t kernels = KernelsOf([&] {
    matmul(exp(x), x);
    {
      Step step;
      const Tensor dropped = matmul(x, tanh(x));
    }
    eval(x + 1);
  });
  EXPECT_EQ(kernels, 1);
  EXPECT_FALSE(held.is_evaluated());
  EXPECT_EQ(memory().nodes, nodes);
}

TEST(Laziness, EvalIsOneFlush) {
  const Tensor x = Stored({4, 4}), a = matmul(x, x), b = sum(x), c = x + 1;
  EXPECT_EQ(StatsOf([&] { eval({a, b, c, a, x}); }).flushes, 1);
  EXPECT_TRUE(a.is_evaluated() && b.is_evaluated() && c.is_evaluated());
}

TEST(Laziness, CommonSubexpressionRunsOnce) {
  const Tensor x = Stored({16, 16});
  EXPECT_EQ(MatmulsOf([&] { eval(matmul(x, x) * matmul(x, x)); }).size(), 1);
}

TEST(Laziness, ParentsTensorRunsOnceForAllItsSteps) {
  const Tensor x = Stored({16, 16}), shared = matmul(x, x);
  const auto matmuls = MatmulsOf([&] {
    for (int i = 0; i < 5; ++i) {
      Step step;
      eval(sum(shared * i));
      EXPECT_TRUE(shared.is_evaluated());
    }
  });
  EXPECT_EQ(matmuls.size(), 1);
}

TEST(Laziness, HeldAncestorsAreStored) {
  const Tensor x = Stored({16, 16});
  const Tensor product = matmul(x, x), activation = tanh(product), total = sum(x, 0);
  eval(sum(activation + total));
  EXPECT_TRUE(product.is_evaluated());
  EXPECT_TRUE(total.is_evaluated());
  // Elementwise, but not over a stored input.
  const Tensor over_a_temporary = tanh(matmul(x, product));
  eval(sum(over_a_temporary));
  EXPECT_TRUE(over_a_temporary.is_evaluated());
}

TEST(Laziness, NamingAnElementwiseIntermediateCostsNothing) {
  constexpr int64_t kSize = 1 << 18;
  const Tensor x = Stored({kSize});
  Step step;
  const Tensor named = x * 2, also_named = tanh(named), y = also_named + 1;
  EXPECT_LT(PeakOf([&] { EXPECT_EQ(KernelsOf([&] { eval(y); }), 1); }), 2 * 4 * kSize);
  EXPECT_FALSE(named.is_evaluated());
  EXPECT_TRUE(Matches(named, Map(Read(x), [](double e) { return 2 * e; }), kExact));
}

TEST(Laziness, NamedIntermediateIsStoredByTheSecondFlushThatNeedsIt) {
  const Tensor named = exp(Stored({64}));
  eval(named + 1);
  eval(named + 2);
  EXPECT_TRUE(named.is_evaluated());
}

TEST(Laziness, ElementwiseAncestorFromAnOuterStepIsStored) {
  const Tensor outer = exp(Stored({64}));
  Step step;
  eval(outer + 1);
  EXPECT_TRUE(outer.is_evaluated());
}

TEST(Laziness, FlushTakesAlongWhatClosedStepsLeft) {
  const Tensor x = Stored({8});
  Tensor left;
  {
    Step step;
    left = sum(x * x);
  }
  EXPECT_FALSE(left.is_evaluated());
  eval(x + 1);
  EXPECT_TRUE(left.is_evaluated());
}

TEST(Laziness, GradientRequestComputesItsYInOneFlush) {
  const Tensor x = watch(Stored({8})), y = sum(x * x);
  Tensor dx;
  EXPECT_EQ(StatsOf([&] { dx = gradient(y, x); }).flushes, 1);
  EXPECT_TRUE(y.is_evaluated());
  EXPECT_TRUE(dx.is_evaluated());
}

TEST(Laziness, ReadingTheLossFirstRepeatsNoMatmul) {
  const Variable w1(Stored({24, 16}, 1)), w2(Stored({8, 24}, 2));
  const Tensor x = Stored({12, 16}, 3);
  for (bool read_first : {false, true}) {
    const auto matmuls = MatmulsOf([&] {
      Step step;
      const Tensor loss = mean(square(linear(tanh(linear(x, w1)), w2)));
      if (read_first) loss.item();
      backward(loss);
    });
    // Two forward, one for each weight and one for the hidden layer.
    EXPECT_EQ(matmuls.size(), 5) << "read first: " << read_first;
  }
}

TEST(Fusion, ElevenPointwiseOpsAreOneKernelWithNoTemporary) {
  constexpr int64_t kSize = 1 << 22;
  const Tensor input = Stored({kSize}, 1), r = Stored({kSize}, 2);
  Step step;
  const Tensor x = input * 1.001;
  const Tensor y = r + 0.5 * x * (1 + tanh(0.79788456 * (x + 0.044715 * x * x * x)));
  const int64_t peak = PeakOf([&] { EXPECT_EQ(KernelsOf([&] { eval(y); }), 1); });
  EXPECT_GE(peak, 4 * kSize);
  EXPECT_LT(peak, 5 * kSize);
  EXPECT_TRUE(Matches(y, Zip(Read(input), Read(r), [](double e, double residual) {
                        e *= 1.001;
                        const double inner = 0.79788456 * (e + 0.044715 * e * e * e);
                        return residual + 0.5 * e * (1 + std::tanh(inner));
                      })));
}

TEST(Fusion, ReductionsJoinTheirNeighbours) {
  const Tensor x = Stored({64, 100});
  EXPECT_EQ(KernelsOf([&] { eval(softmax(x)); }), 1);
  EXPECT_EQ(KernelsOf([&] { eval(log_softmax(x * 2)); }), 1);
  EXPECT_EQ(KernelsOf([&] { eval(sum(exp(x) * x, 1)); }), 1);
  EXPECT_EQ(KernelsOf([&] { eval(sum(exp(x) * x, 0)); }), 1);
  EXPECT_EQ(KernelsOf([&] { eval((x - mean(x, 1, true)) * rsqrt(var(x, 1, true) + 1e-5)); }), 1);
}

TEST(Fusion, ViewsOfAnInputAreFree) {
  const Tensor x = Stored({8, 8});
  EXPECT_EQ(KernelsOf([&] { eval(transpose(x) + flip(x, 0) * x[3]); }), 1);
}

TEST(Fusion, StencilDoesNotBlowUp) {
  // Fusing through the shifted reads would evaluate the first step 2^60 times.
  Tensor x = ToTensor(Iota({100}));
  for (int i = 0; i < 60; ++i) x = 0.5 * (x[Slice{1, {}}] + x[Slice{{}, -1}]);
  EXPECT_TRUE(Matches(x, Map(Iota({40}), [](double e) { return e + 30; }), kExact));
}

TEST(Memory, TemporariesShareTheirSpace) {
  const Tensor w = Stored({128, 128}) / 16;
  eval(w);
  Tensor x = Stored({512, 128});
  for (int i = 0; i < 40; ++i) x = tanh(matmul(x, w));
  EXPECT_LT(PeakOf([&] { eval(x); }), 10 * 4 * x.size());
}

TEST(Memory, ComputedValueLetsGoOfItsInputs) {
  const Memory before = memory();
  Tensor total = sum(exp(Stored({1 << 18})));
  EXPECT_GE(memory().bytes - before.bytes, 1 << 20);
  eval(total);
  EXPECT_LT(memory().bytes - before.bytes, 1 << 12);
  EXPECT_EQ(memory().nodes - before.nodes, 1);
  EXPECT_EQ(memory().tensors - before.tensors, 1);
  total = Tensor();
  EXPECT_EQ(memory().buffers, before.buffers);
}

TEST(Scheduling, CostlyIndependentBranchesRunOnDifferentThreads) {
  if (std::thread::hardware_concurrency() < 2) GTEST_SKIP() << "needs two cores";
  ScopedConfig two({.threads = 2, .memoize = false});
  const Tensor a = Stored({256, 256}, 1), b = Stored({272, 272}, 2);
  std::set<int> threads;
  // On a busy machine the worker may come too late for any one flush.
  for (int attempt = 0; attempt < 1000 && threads.size() < 2; ++attempt) {
    threads.clear();
    const auto both = [&] { eval({matmul(matmul(a, a), a), matmul(matmul(b, b), b)}); };
    for (const KernelRecord& kernel : MatmulsOf(both)) threads.insert(kernel.thread);
  }
  EXPECT_EQ(threads, std::set<int>({0, 1}));
}

TEST(Scheduling, OneThreadRunsEverythingOnTheCaller) {
  ScopedConfig one({.threads = 1});
  const Tensor a = Stored({256, 256}, 1), b = Stored({272, 272}, 2);
  const auto matmuls = MatmulsOf([&] { eval({matmul(a, a), matmul(b, b)}); });
  ASSERT_EQ(matmuls.size(), 2);
  for (const KernelRecord& kernel : matmuls) {
    EXPECT_EQ(kernel.thread, 0);
    EXPECT_GT(kernel.ms, 0);
  }
}

TEST(AutoFlush, BoundsPendingNodes) {
  ScopedConfig limited({.pending_limit = 100});
  const int64_t before = memory().nodes;
  int64_t most = 0;
  Tensor x = zeros({4});
  const Stats added = StatsOf([&] {
    for (int i = 0; i < 5000; ++i) {
      x = x + 1;
      most = std::max(most, memory().nodes - before);
    }
  });
  EXPECT_GE(added.forced_flushes, 20);
  EXPECT_LE(added.forced_flushes, 200);
  EXPECT_LE(most, 300);
  EXPECT_TRUE(Is(x, {5000, 5000, 5000, 5000}, kExact));
}

TEST(AutoFlush, LeavesSmallGraphsAloneByDefaultAndWithNoLimit) {
  for (int64_t limit : {0, -1}) {
    ScopedConfig limited({.pending_limit = limit});
    Tensor x = zeros({4});
    const Stats added = StatsOf([&] {
      for (int i = 0; i < 50'000; ++i) x = x + 1;
    });
    EXPECT_EQ(added.flushes + added.forced_flushes, 0);
  }
}

TEST(AutoFlush, KeepsHistoryAndLeavesErrorsForTheReads) {
  ScopedConfig limited({.pending_limit = 20});
  const Tensor bad = take(ones({3}), tensor({731})), x = watch(tensor(1.0));
  Tensor y = x;
  const Stats added = StatsOf([&] {
    for (int i = 0; i < 200; ++i) y = y + x;
  });
  EXPECT_GT(added.forced_flushes, 0);
  EXPECT_LT(added.forced_flushes, 50);  // History does not count as pending.
  EXPECT_EQ(gradient(y, x).item(), 201);
  EXPECT_ERROR(bad.item(), ValueError, "take", "731");
}

TEST(Explain, ListsTheKernelsAndComputesNothing) {
  const Tensor x = Stored({16, 16}), y = tanh(matmul(exp(x), x));
  std::string text;
  const Stats added = StatsOf([&] { text = explain({y}); });
  EXPECT_EQ(added.kernels_run, 0);
  EXPECT_EQ(added.flushes, 0);
  EXPECT_FALSE(y.is_evaluated());
  EXPECT_NE(text.find("matmul"), text.npos) << text;
  std::istringstream lines(text);
  int64_t count = 0;
  for (std::string line; std::getline(lines, line);) count += line.starts_with('#') ? 0 : 1;
  EXPECT_EQ(KernelsOf([&] { eval(y); }), count) << text;
  EXPECT_EQ(explain({y}), "");
}

}  // namespace
}  // namespace lull::test
