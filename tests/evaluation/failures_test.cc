// Errors that are found while running: where they surface and what they leave alone.
#include <cstdint>
#include <string>

#include "tests/testing/testing.h"

namespace lull::test {
namespace {

Tensor OutOfRange() { return take(tensor({1.0, 2.0, 3.0}), tensor(731)); }

TEST(Failures, ThrownAtEachReadWithTheRecordingLineAndScope) {
  for (const Config& settings : {Config{}, Config{.fuse = false}, Config{.jit = false}}) {
    ScopedConfig scoped(settings);
    Tensor bad;
    std::string line;
    {
      Step step("train");
      Scope scope("encoder");
      line = Line(1);
      bad = take(ones({613}), tensor({0, 731}));
    }
    const Tensor before = sum(bad * 2);
    EXPECT_ERROR(before.item(), ValueError, "take", "731", "613", "train/encoder", line);
    EXPECT_ERROR(before.item(), ValueError, "take", "731", "613", "train/encoder", line);
    EXPECT_ERROR(bad.to_vector(), ValueError, "take", "731", "613", "train/encoder", line);
    EXPECT_ERROR(eval(bad + 1), ValueError, "take", "731", "613", "train/encoder", line);
  }
}

TEST(Failures, CachedPlanNamesThisRunsLineAndValues) {
  const Tensor x = tensor({1.0, 2.0, 3.0});
  for (int i = 0; i < 3; ++i) EXPECT_EQ(take(x, tensor(i)).item(), i + 1);
  EXPECT_ERROR_HERE(take(x, tensor(731)).item(), ValueError, "731");
  EXPECT_ERROR_HERE(take(x, tensor(-732)).item(), ValueError, "-732");
  EXPECT_EQ(take(x, tensor(-1)).item(), 3);
}

TEST(Failures, OpInsideAFusedKernelIsFound) {
  const Tensor x = arange(100'000, i32), fine = floor_divide(x, x + 1);
  const std::string line = Line(1);
  const Tensor bad = floor_divide(x, x - 99'999);
  EXPECT_ERROR(sum(fine + bad * 2).item(), ValueError, "floor_divide", line);
  EXPECT_EQ(sum(fine).item(), 0);
}

TEST(Failures, OtherValuesOfTheFlushAreUnharmed) {
  const Tensor x = tensor({4, 6}), shared = x * 2, good = shared + 1;
  const Tensor bad = shared % tensor({1, 0}), also_bad = OutOfRange();
  Variable v(tensor(1.0));
  v += 1;
  EXPECT_THROW(eval({good, bad, also_bad}), ValueError);
  EXPECT_TRUE(Is(good, {9, 13}));
  EXPECT_TRUE(Is(shared, {8, 12}));
  EXPECT_EQ(v.item(), 2);
  EXPECT_ERROR(eval(bad), ValueError, "zero");
  EXPECT_ERROR(eval(also_bad), ValueError, "731");
}

TEST(Failures, ValueThatIsTakenAlongFailsOnlyItsOwnReads) {
  Tensor left;
  {
    Step step;
    left = OutOfRange();
  }
  EXPECT_EQ((tensor(1.0) + 1).item(), 2);
  EXPECT_ERROR(left.item(), ValueError, "731");
}

TEST(Failures, DroppedWriteIsReportedOnceByTheVariable) {
  for (bool flush_first : {false, true}) {
    Variable v(tensor(1.0));
    v += 1;
    v += OutOfRange();
    if (flush_first) {
      EXPECT_EQ((tensor(1.0) + 1).item(), 2);
    }
    EXPECT_ERROR(v.item(), ValueError, "take", "731");
    EXPECT_EQ(v.item(), 2);
    v += 1;
    EXPECT_EQ(v.item(), 3);
  }
}

TEST(Failures, DroppedWriteIsSilentIfItsErrorWasThrown) {
  Variable v(tensor(1.0));
  const Tensor bad = OutOfRange();
  v.assign(bad * 2);
  EXPECT_ERROR(bad.item(), ValueError, "731");
  EXPECT_EQ(v.item(), 1);
}

TEST(Failures, ScatterWithABadRowWritesNoRow) {
  Variable v(tensor({1.0, 2.0}));
  eval(v);
  const std::string line = Line(1);
  v.scatter_add(tensor({0, 731}), tensor(5.0));
  EXPECT_ERROR(eval(v), ValueError, "731", line);
  EXPECT_TRUE(Is(v, {1, 2}));
}

TEST(Failures, MemoryErrorIsNotStored) {
  const Tensor big = ToTensor(Iota({2048, 1})) + ToTensor(Iota({2048}));  // 16 MiB.
  Variable v(tensor(1.0));
  v += 1;
  {
    ScopedConfig limited({.memory_limit = memory().bytes + (1 << 20)});
    EXPECT_THROW(eval(big), MemoryError);
    EXPECT_THROW(eval(big), MemoryError);
    EXPECT_FALSE(big.is_evaluated());
    EXPECT_EQ((tensor(1.0) + 1).item(), 2);
  }
  eval(big);
  EXPECT_EQ((big[{-1, -1}].item()), 4094);
  EXPECT_EQ(v.item(), 2);
}

TEST(Failures, AllocationThatNoMachineCanMeet) {
  const int64_t bytes = memory().bytes;
  EXPECT_THROW(eval(random::uniform({int64_t{1} << 58})), MemoryError);
  EXPECT_EQ(memory().bytes, bytes);
}

TEST(Failures, FailedBackwardLeavesGradAlone) {
  const Variable v(tensor(3.0));
  backward(v * 2);
  EXPECT_ERROR(backward(v * OutOfRange(), {.accumulate = true}), ValueError, "731");
  EXPECT_TRUE(Is(v.grad(), 2));
}

// Adam's bias correction and moments would show a failed step in the steps after it.
TEST(Failures, FailedMinimizeChangesNoWeightAndNoStepCount) {
  const Tensor x = Stored({512, 64});
  const auto train = [&](bool with_failures) {
    const Variable w(Stored({600, 64}, 2));
    optim::Adam adam({w}, {.learning_rate = 0.1});
    const auto step = [&](int label) {
      Step scope;
      adam.minimize(cross_entropy(linear(x, w), full({512}, label, i32)));
    };
    for (int i = 0; i < 8; ++i) {
      if (with_failures && i % 3 == 0) {
        const Array before = Read(w);
        const uint64_t version = w.version();
        EXPECT_ERROR(step(731), ValueError, "cross_entropy", "731", "600");
        {
          ScopedConfig limited({.memory_limit = memory().bytes + 4096});
          EXPECT_THROW(step(i), MemoryError);
        }
        EXPECT_TRUE(Identical(w, before));
        EXPECT_EQ(w.version(), version);
      }
      step(i);
    }
    return w.value();
  };
  EXPECT_TRUE(Matches(train(true), Read(train(false))));
}

TEST(Failures, ADroppedWriteStopsOnlyOneMinimize) {
  Variable w(tensor({1.0, 2.0}));
  optim::Sgd sgd({w}, {.learning_rate = 0.5});
  w.scatter_add(tensor({731}), tensor({1.0}));
  EXPECT_ERROR(sgd.minimize(sum(w)), ValueError, "scatter_add", "731");
  sgd.minimize(sum(w));
  EXPECT_TRUE(Is(w, {0.5, 1.5}));
}

TEST(Failures, AnErrorThatMinimizeThrewIsNotThrownAgainByACounter) {
  Variable w(ones({2, 3})), total(tensor(5.0), false);
  optim::Sgd sgd({w});
  const Tensor loss = cross_entropy(w, tensor({0, 731}));
  total += loss;
  EXPECT_ERROR(sgd.minimize(loss), ValueError, "731");
  EXPECT_TRUE(Is(total, 5));
}

TEST(Failures, ADroppedWriteIsReportedEvenIfAnotherFollows) {
  Variable v(tensor(1.0));
  v.assign(OutOfRange());
  v.assign(tensor(2.0));
  EXPECT_ERROR(v.item(), ValueError, "take", "731");
  EXPECT_TRUE(Is(v, 2));
}

TEST(Failures, ManyInOneFlushTakeTwoPlansAfterThatOfTheirBatch) {
  for (const bool batches : {false, true}) {
    const ScopedConfig scoped({.auto_batch = batches});
    const Tensor table = Stored({3});
    Tensors taken;
    for (int i = 0; i < 200; ++i) taken.push_back(take(table, tensor(i)));
    EXPECT_LE(StatsOf([&] { EXPECT_THROW(eval(taken), ValueError); }).plans_built, batches ? 3 : 2);
    EXPECT_TRUE(Is(taken[2], table[2].item()));
    EXPECT_ERROR(taken[199].item(), ValueError, "take", "199");
  }
}

TEST(Failures, ACheckAfterAFailedOneIsJudgedOnRealValues) {
  Variable divisor(tensor({4}), false);
  divisor.assign(take(tensor({0}), tensor({731})));
  const Tensor quotient = floor_divide(tensor({8}), divisor);
  EXPECT_ERROR(quotient.item(), ValueError, "take", "731");
  EXPECT_TRUE(Is(quotient, {2}));
  EXPECT_ERROR(eval(take(zeros({0, 4096}), tensor({0}))), ValueError, "take", "0");
}

TEST(Failures, AWriteBeforeAFailedMinimizeIsStillTakenAlong) {
  Variable w(zeros({2}));
  w += 1;
  EXPECT_THROW(optim::Sgd({w}).apply({take(ones({2}), tensor({0, 9}))}), ValueError);
  eval(tensor(1) + 1);
  EXPECT_TRUE(w.value().is_evaluated());
}

TEST(Failures, AFailedMinimizeDoesNotHideAnEarlierWrite) {
  Variable w(ones({2, 3}));
  optim::Sgd sgd({w});
  const Tensor stale = sum(w * w);
  w += 1;
  EXPECT_THROW(sgd.minimize(cross_entropy(w, tensor({0, 731}))), ValueError);
  EXPECT_THROW(sgd.minimize(stale), GradientError);
}

TEST(Failures, CategoricalNeedsADistribution) {
  EXPECT_ERROR_HERE(eval(random::categorical(tensor({kNan, 1.0}))), ValueError, "categorical");
  EXPECT_ERROR_HERE(eval(random::categorical(full({2, 2}, -kInf))), ValueError, "categorical");
}

}  // namespace
}  // namespace lull::test
