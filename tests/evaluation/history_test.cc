// What gradient requests remember, release and refuse.
#include <cstdint>

#include "tests/testing/testing.h"

namespace lull::test {
namespace {

TEST(History, GradientsMayBeRepeated) {
  const Tensor a = watch(tensor(2.0)), b = watch(tensor(5.0)), y = a * a * b;
  for (int i = 0; i < 3; ++i) {
    EXPECT_TRUE(Is(stack(gradients(y, {a, b, a})), {20, 4, 20}));
    EXPECT_TRUE(Is(stack(gradients(y, Tensors{b})), {4}));
  }
}

TEST(History, TargetMayBeAnIntermediateOrYItself) {
  const Tensor x = watch(tensor(2.0)), h = x * 3, y = h * h + x;
  EXPECT_TRUE(Is(stack(gradients(y, {x, h, y})), {37, 12, 1}));
}

TEST(History, EqualExpressionsAreDistinctTargets) {
  const Tensor x = watch(tensor(2.0)), a = x * x, b = x * x;
  EXPECT_TRUE(Is(stack(gradients(3 * a + 5 * b, {a, b})), {3, 5}));
  const Tensor value = tensor(2.0), c = watch(value), d = watch(value);
  EXPECT_TRUE(Is(stack(gradients(3 * c + 5 * d, {c, d})), {3, 5}));
}

TEST(History, SeedBroadcasts) {
  const Tensor x = watch(ones({2, 2})), y = 2 * x;
  EXPECT_TRUE(Is(gradient(y, x), {{2, 2}, {2, 2}}));
  EXPECT_TRUE(Is(gradient(y, x, {.seed = tensor({1.0, 3.0})}), {{2, 6}, {2, 6}}));
  EXPECT_ERROR_HERE(gradient(y, x, {.seed = ones({3})}), ShapeError, "(3", "(2, 2)");
}

TEST(History, UntrackedTargetNamesWatch) {
  const Tensor x = tensor(2.0), w = watch(tensor(1.0));
  EXPECT_ERROR_HERE(gradient(x * w, x), GradientError, "watch");
  EXPECT_ERROR(gradient(x * w, x, {.unconnected = Unconnected::zeros}), GradientError, "watch");
  const Variable frozen(x, false);
  EXPECT_ERROR_HERE(gradient(frozen * w, frozen), GradientError, "watch");
}

TEST(History, UnconnectedTarget) {
  const Tensor x = watch(tensor(2.0)), other = watch(ones({2}, f64)), y = x * x;
  EXPECT_ERROR_HERE(gradients(y, {x, other}), GradientError, "gradient");
  const Tensors zeroed = gradients(y, {x, other}, {.unconnected = Unconnected::zeros});
  EXPECT_TRUE(Is(zeroed[0], 4));
  EXPECT_TRUE(Matches(zeroed[1], f64, {{2}, {0, 0}}));
  const Tensors left = gradients(y, {x, other}, {.unconnected = Unconnected::undefined});
  EXPECT_TRUE(Is(left[0], 4));
  EXPECT_FALSE(left[1].defined());
}

TEST(History, OpWithoutADerivativeIsAnErrorOnlyOnThePath) {
  const Tensor x = watch(tensor({1.0, 2.0})), z = watch(tensor({0.0, 1.0, 5.0}));
  EXPECT_TRUE(Is(gradient(x * argmax(z), x), {2, 2}));
  EXPECT_ERROR_HERE(gradient(x * argmax(z), z), GradientError, "gradient");
}

TEST(History, StopGradientCutsOnePath) {
  const Tensor x = watch(tensor(3.0)), y = x * stop_gradient(x * x);
  EXPECT_EQ(gradient(y, x).item(), 9);
  EXPECT_EQ(y.item(), 27);
}

TEST(History, GradientsHaveHistoryAndGradHasNone) {
  const Variable v(tensor(3.0));
  EXPECT_EQ(gradient(gradient(v * v, v) * v, v).item(), 12);
  backward(v * v);
  EXPECT_EQ(gradient(v.grad() * v, v).item(), 6);
}

TEST(Backward, FillsOnlyWhatTheLossReaches) {
  Variable a(tensor(2.0)), b(tensor(5.0)), frozen(tensor(7.0), false);
  EXPECT_FALSE(a.grad().defined());
  backward(a * frozen, {.seed = tensor(2.0)});
  EXPECT_TRUE(Is(a.grad(), 14));
  EXPECT_FALSE(b.grad().defined());
  EXPECT_FALSE(frozen.grad().defined());
  a.clear_grad();
  EXPECT_FALSE(a.grad().defined());
  EXPECT_ERROR_HERE(backward(frozen * 2), GradientError, "backward");
  EXPECT_ERROR_HERE(backward(watch(tensor(1.0)) * 2), GradientError, "backward");
}

TEST(Backward, ReplacesOrAccumulates) {
  const Variable v(tensor(3.0));
  backward(v * 10, {.accumulate = true});
  backward(v * v, {.accumulate = true});
  const Tensor earlier = v.grad();
  backward(v * 100, {.accumulate = true});
  EXPECT_TRUE(Is(v.grad(), 116));
  EXPECT_TRUE(Is(earlier, 16));
  backward(v * 2);
  EXPECT_TRUE(Is(v.grad(), 2));
}

TEST(Backward, SecondCallThrowsUnlessHistoryWasKept) {
  const Variable v(tensor(3.0));
  const Tensor loss = v * v;
  backward(loss, {.keep_history = true});
  backward(loss, {.accumulate = true});
  EXPECT_ERROR_HERE(backward(loss), GradientError, "stop_gradient");
  EXPECT_ERROR_HERE(gradient(loss, v), GradientError, "stop_gradient");
  EXPECT_TRUE(Is(v.grad(), 12));
  EXPECT_TRUE(Is(loss, 9));
}

TEST(Backward, ReleasesOnlyWhatItWentThrough) {
  const Variable v(tensor(3.0));
  Step step;
  Tensor shared;
  {
    Scope scope("scope");
    shared = v * v;
  }
  const Tensor apart = v * 5;
  backward(shared * 2);
  EXPECT_EQ(gradient(apart, v).item(), 5);
  EXPECT_ERROR(backward(shared + v), GradientError, "stop_gradient");
  EXPECT_EQ(shared.item(), 9);
}

TEST(Backward, StepsFurtherOutKeepTheirHistory) {
  const Variable v(tensor(3.0));
  Step outer;
  const Tensor shared = v * v;
  for (int i = 1; i <= 3; ++i) {
    Step inner;
    backward(shared * i);
    EXPECT_TRUE(Is(v.grad(), 6 * i));
  }
  backward(shared);
  EXPECT_ERROR(backward(shared), GradientError, "stop_gradient");
}

TEST(Backward, ReleasingFreesMemory) {
  const Variable w(Stored({64, 64}));
  backward(sum(w * w));
  const int64_t before = memory().bytes;
  const Tensor loss = sum(tanh(matmul(tanh(matmul(w, w)), w)));
  eval(loss);
  EXPECT_GE(memory().bytes - before, 2 * 4 * 64 * 64);
  backward(loss);
  EXPECT_LT(memory().bytes - before, 4 * 64 * 64);
}

TEST(Backward, RecurrentStateMustBeTruncatedOnPurpose) {
  const Variable w(tensor(2.0));
  Tensor state = tensor(1.0);
  for (double expected : {1, 2, 4}) {
    Step step;
    state = stop_gradient(state) * w;
    backward(state);
    EXPECT_TRUE(Is(w.grad(), expected));
  }
  Step step;
  EXPECT_ERROR(backward(state * w), GradientError, "stop_gradient");
}

TEST(History, WatchUnderNoGradIsALeafWhetherOrNotItsSourceWasRead) {
  for (const bool read : {false, true}) {
    const Tensor a = watch(tensor({3.0})), h = a * 2;
    if (read) eval(h);
    const Tensor b = [&] {
      const NoGrad no_grad;
      return watch(h);
    }();
    EXPECT_TRUE(Is(gradient(sum(a * b), a), {6}));
  }
}

}  // namespace
}  // namespace lull::test
