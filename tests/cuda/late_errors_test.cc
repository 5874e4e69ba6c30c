// On a GPU, backward and minimize do not wait for their checks. A failure changes as little as on
// the CPU, but shows at a later read.
#include "tests/cuda/testing.h"

namespace lull::test {
namespace {

class LateErrors : public testing::Test {
  const Defaults on_{Gpu()};
};

TEST_F(LateErrors, AFailedBackwardLeavesGradAlone) {
  const Variable v(tensor(3.0));
  backward(v * 2);
  const Tensor loss = v * take(tensor({1.0, 2.0}), tensor(731));
  backward(loss, {.accumulate = true});
  EXPECT_ERROR(loss.item(), ValueError, "take", "731");
  EXPECT_TRUE(Is(v.grad(), 2));
}

TEST_F(LateErrors, ADerivativeThatWasOnlyTakenAlongIsUnharmed) {
  const Variable v(tensor(3.0));
  const Tensor slope = grad([](const Tensor& x) { return x * x; })(tensor(4.0));
  const Tensor loss = v * stop_gradient(slope) * take(tensor({1.0, 2.0}), tensor(731));
  backward(loss);
  EXPECT_ERROR(loss.item(), ValueError, "731");
  EXPECT_EQ(slope.item(), 8);
}

TEST_F(LateErrors, AFailedFirstBackwardDoesNotSpoilTheSum) {
  for (const bool accumulate : {false, true}) {
    const Variable v(tensor(3.0));
    const Tensor loss = v * take(tensor({1.0, 2.0}), tensor(731));
    backward(loss, {.accumulate = accumulate});
    EXPECT_ERROR(loss.item(), ValueError, "take", "731");
    backward(v * 2, {.accumulate = true});
    backward(v * 5, {.accumulate = true});
    EXPECT_TRUE(Is(v.grad(), 7));
  }
}

TEST_F(LateErrors, AStepOnTheHostDoesNotBuildOnAWriteThatIsDropped) {
  const Variable w(ones({2, 64})), h(ones({2}, Cpu()));
  optim::Sgd both({w, h}, {.learning_rate = 0.5}), host({h}, {.learning_rate = 0.25});
  // While these are held nothing is overwritten, which would wait for the GPU's checks.
  const Tensors before = {w, h};
  eval(before);
  const Tensor bad = cross_entropy(w, tensor({0, 731})) + sum(h).to(Gpu());
  both.minimize(bad);
  EXPECT_ERROR(host.minimize(sum(h)), ValueError, "731");
  host.minimize(sum(h));
  EXPECT_TRUE(Is(h, {0.75, 0.75}));
}

TEST_F(LateErrors, StepsThatRunAheadGiveTheirBatchesBackWhenMemoryIsShort) {
  constexpr int64_t kRows = 1 << 14, kBatchBytes = kRows * 16 * 4;
  Variable w(ones({16}));
  optim::Sgd sgd({w});
  const ScopedConfig limited({.memory_limit = memory(Gpu()).bytes + 5 * kBatchBytes / 2});
  for (int i = 0; i < 6; ++i) {
    const Step step;
    const Tensor batch = full({kRows, 16}, 1) * 2;
    eval(batch);
    sgd.minimize(sum(take(batch, tensor({i})) * w));
  }
  EXPECT_NEAR(w[0].item(), 1 - 6 * 2e-3, 1e-6);
}

TEST_F(LateErrors, AFailedGradientThrowsAtItsRead) {
  const Tensor x = watch(tensor({{1.0, 2.0}}));
  const Tensor slope = gradient(cross_entropy(x, tensor({731})), x);
  EXPECT_ERROR((slope + 1).to_vector(), ValueError, "cross_entropy", "731");
}

// Adam's bias correction and moments would show a failed step in the steps after it.
TEST_F(LateErrors, AFailedMinimizeChangesNoWeightAndNoStepCount) {
  const Tensor x = Stored({64, 16});
  const auto train = [&](bool with_failures) {
    const Variable w(Stored({60, 16}, 2));
    optim::Adam adam({w}, {.learning_rate = 0.1});
    const auto step = [&](int label) {
      const Step scope;
      Tensor loss = cross_entropy(linear(x, w), full({64}, label, i32));
      adam.minimize(loss);
      return loss;
    };
    for (int i = 0; i < 8; ++i) {
      if (with_failures && i % 3 == 0) {
        const Array before = Read(w);
        EXPECT_ERROR(step(731).item(), ValueError, "cross_entropy", "731", "60");
        {
          const ScopedConfig limited({.memory_limit = memory(Gpu()).bytes + 4096});
          EXPECT_THROW(step(i), MemoryError);
        }
        EXPECT_TRUE(Identical(w, before));
      }
      step(i);
    }
    return w.value();
  };
  EXPECT_TRUE(Identical(train(true), Read(train(false))));
}

TEST_F(LateErrors, ADroppedWriteStopsOnlyOneMinimize) {
  Variable w(tensor({1.0, 2.0}));
  optim::Sgd sgd({w}, {.learning_rate = 0.5});
  w.scatter_add(tensor({731}), tensor({1.0}));
  const Tensor loss = sum(w);
  sgd.minimize(loss);
  EXPECT_ERROR(loss.item(), ValueError, "scatter_add", "731");
  sgd.minimize(sum(w));
  EXPECT_TRUE(Is(w, {0.5, 1.5}));
}

TEST_F(LateErrors, OneThatWasThrownIsNotThrownAgainByACounter) {
  Variable w(ones({2, 3})), total(tensor(5.0), false);
  optim::Sgd sgd({w});
  const Tensor loss = cross_entropy(w, tensor({0, 731}));
  total += loss;
  sgd.minimize(loss);
  EXPECT_ERROR(loss.item(), ValueError, "731");
  EXPECT_TRUE(Is(total, 5));
}

TEST_F(LateErrors, AFailedMinimizeDoesNotHideAnEarlierWrite) {
  Variable w(ones({2, 3}));
  optim::Sgd sgd({w});
  const Tensor stale = sum(w * w);
  w += 1;
  const Tensor loss = cross_entropy(w, tensor({0, 731}));
  sgd.minimize(loss);
  EXPECT_THROW(loss.item(), ValueError);
  EXPECT_THROW(sgd.minimize(stale), GradientError);
}

TEST(ALateError, SaysHowManyLaterStepsAreDropped) {
  const Defaults on(Gpu());
  const Variable w(zeros({3}));
  optim::Sgd sgd({w}, {.learning_rate = 1});
  for (const int index : {0, 9, 1, 2}) sgd.minimize(take(w, tensor({index})));
  EXPECT_ERROR(eval(w), ValueError, "9", "so are the 2 steps sent after it");
  EXPECT_TRUE(Is(w, {-1, 0, 0}));
}

}  // namespace
}  // namespace lull::test
