// Child graphs and the other guards.
#include <cmath>
#include <stdexcept>

#include "tests/testing/testing.h"

namespace lull::test {
namespace {

TEST(Steps, ReadValueIsTheOneThatLaterOpsSee) {
  const Tensor c = random::normal({}) + random::normal({});
  const float first = c.item<float>();
  EXPECT_EQ((c + 1).item<float>(), first + 1);
}

TEST(Steps, DrawOfAStepIsTheSameInTheStepsNestedInIt) {
  Step outer;
  const Tensor draw = random::normal({16});
  std::vector<Array> seen;
  for (int i = 0; i < 4; ++i) {
    Step inner;
    seen.push_back(Read(draw * 1));
  }
  for (const Array& values : seen) EXPECT_TRUE(Identical(draw, values));
}

TEST(Steps, GradientsFlowIntoTheParentsHistory) {
  const Tensor x = watch(tensor({0.5, -1.0})), y = tanh(x);
  const double y0 = std::tanh(0.5), y1 = std::tanh(-1.0);
  for (int z = 1; z <= 3; ++z) {
    Step step;
    const Tensor dx = gradient(y * full({2}, z), x);
    EXPECT_TRUE(Is(dx, {z * (1 - y0 * y0), z * (1 - y1 * y1)}));
    EXPECT_TRUE(y.is_evaluated());
  }
}

TEST(Steps, RootVariableIsWrittenByEachStep) {
  for (bool read : {false, true}) {
    Variable v(tensor(1.0));
    for (int i = 1; i <= 10; ++i) {
      Step step;
      v -= 0.1;
      if (read) {
        EXPECT_NEAR(v.item(), 1 - 0.1 * i, 1e-6);
      }
    }
    EXPECT_TRUE(Is(v, 0));
  }
}

TEST(Steps, ClosingByAnExceptionRunsNothingAndUndoesNoWrite) {
  Variable v(Stored({}) * 0);
  eval(v);
  Tensor held;
  const auto fail = [&] {
    Step step("doomed");
    Scope scope("inside");
    v += 2;
    held = v * 3;
    const Tensor bad = take(ones({2}), tensor(5));
    throw std::logic_error("the user's");
  };
  EXPECT_EQ(StatsOf([&] { EXPECT_THROW(fail(), std::logic_error); }).kernels_run, 0);
  EXPECT_EQ(held.item(), 6);
  EXPECT_EQ(v.item(), 2);
  Step step("next");
  EXPECT_FALSE(Throws([] { matmul(ones({2}), ones({3})); }, typeid(ShapeError), {"doomed"}));
}

TEST(Steps, HeldLossesLeakNothing) {
  const Variable w(Stored({64, 64}));
  const Memory before = memory();
  Tensors losses;
  for (int i = 0; i < 50; ++i) {
    Step step;
    losses.push_back(sum(tanh(matmul(Stored({64, 64}, i), w))));
    losses.back().item();
  }
  EXPECT_LE(memory().nodes - before.nodes, 50);
  EXPECT_LT(memory().bytes - before.bytes, 50 * 1024);  // One step's input is 16 KiB.
}

TEST(Steps, TensorLeavesAScopeWithItsHistory) {
  const Tensor x = watch(tensor(3.0));
  Step step;
  Tensor y;
  {
    Scope outer("outer");
    Scope inner("inner");
    y = x * x;
  }
  EXPECT_EQ(gradient(y, x).item(), 6);
}

TEST(Steps, TensorLeavesAStepWithoutItsHistory) {
  for (bool read : {false, true}) {
    const Tensor x = watch(tensor(3.0));
    Tensor y;
    {
      Step step;
      Scope scope("scope");
      y = x * x;
      if (read) eval(y);
    }
    // A gradient of 9 would be silently partial.
    EXPECT_ERROR(gradient(y * x, x), GradientError, "stop_gradient");
    EXPECT_EQ(gradient(stop_gradient(y) * x, x).item(), 9);
    EXPECT_EQ(y.item(), 9);
  }
}

TEST(Steps, KeepMakesAConstant) {
  const Tensor x = watch(tensor(3.0));
  Tensor kept;
  {
    Step outer;
    Step inner;
    kept = keep(x * x);
  }
  EXPECT_EQ(gradient(kept * x, x).item(), 9);
}

Tensor Nest(const Tensor& x, int depth) {
  Scope scope("level");
  return depth == 0 ? x : Nest(x + x, depth - 1) * 0.5;
}

TEST(Steps, ScopesNestDeeply) {
  const Tensor x = watch(tensor(3.0, f64)), y = Nest(x, 300);
  EXPECT_EQ(gradient(y, x).item(), 1);
  EXPECT_EQ(y.item(), 3);
}

TEST(Steps, TruthTest) {
  EXPECT_TRUE(static_cast<bool>(tensor({1.0})));
  EXPECT_FALSE(static_cast<bool>(tensor(2) < 1));
  EXPECT_ERROR(static_cast<bool>(tensor({1.0, 1.0})), ShapeError, "(2");
}

TEST(Guards, NoGradNestsAndEnds) {
  const Tensor x = watch(tensor(3.0));
  Tensor off, on_again, off_again;
  {
    NoGrad no_grad;
    off = x * 2;
    {
      NoGrad grad(false);
      on_again = x * 10;
    }
    off_again = x * 100;
  }
  EXPECT_EQ(gradient(off + on_again + off_again + x, x).item(), 11);
}

TEST(Guards, NoGradKeepsNoInputs) {
  const Variable w(Stored({8, 8}));
  const int64_t before = memory().nodes;
  NoGrad no_grad;
  const Tensor y = tanh(matmul(tanh(matmul(w, w)), w));
  eval(y);
  EXPECT_EQ(memory().nodes - before, 1);
}

TEST(Guards, DefaultsNestAndEnd) {
  Tensor recorded_inside;
  {
    Defaults wide(f64);
    for (const Tensor& x : {zeros({1}), tensor(1.5), tensor(1) / 2, exp(tensor(1)), eye(1),
                            tensor(1) * 0.5, random::normal({1}), one_hot(tensor(0), 2)}) {
      EXPECT_EQ(x.dtype(), f64);
    }
    EXPECT_EQ(tensor(1).dtype(), i32);
    EXPECT_EQ(zeros({1}, f16).dtype(), f16);
    {
      Defaults narrow(bf16);
      Defaults device_only(Device::cpu());
      EXPECT_EQ(ones({1}).dtype(), bf16);
    }
    recorded_inside = tensor(1) / 3;
  }
  EXPECT_EQ(ones({1}).dtype(), f32);
  EXPECT_EQ(recorded_inside.item(), 1.0 / 3);
}

}  // namespace
}  // namespace lull::test
