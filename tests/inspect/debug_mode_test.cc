// DebugMode, and Config::debug.
#include <cmath>

#include "tests/testing/testing.h"

namespace lull::test {
namespace {

TEST(DebugMode, NamesTheFirstOpThatMakesANan) {
  const Tensor x = tensor({4.0, -1.0});
  EXPECT_TRUE(Is(relu(sqrt(x)), {2, kNan}));
  const DebugMode debug_mode;
  const Step step("train");
  const Tensor root = tidy("inner", [&] { return sqrt(x); });
  const Tensor y = relu(root), fine = x + 1;
  EXPECT_ERROR(eval({y, fine}), ValueError, "sqrt: its result has a NaN", "f32 (2,)", "[4 -1]",
               "in train/inner", Line(-2), Line(-6));
  EXPECT_TRUE(Is(fine, {5, 0}));
  EXPECT_ERROR_HERE(eval(log(x) > 0), ValueError, "log");
}

TEST(DebugMode, CoversWhatIsRecordedOrComputedUnderIt) {
  const auto nan = [] { return log(-ones({20})) + 1; };
  const Tensor before = nan();
  Tensor inside;
  {
    const DebugMode debug_mode;
    inside = nan();
    EXPECT_ERROR(eval(before), ValueError, "log", "from -1 to -1");
  }
  EXPECT_ERROR(eval(inside), ValueError, "log");
  EXPECT_TRUE(std::isnan(nan()[0].item()));
  for (const bool eager : {false, true}) {
    const ScopedConfig everywhere({.eager = eager, .debug = 1});
    EXPECT_ERROR(eval(nan()), ValueError, "log");
  }
  EXPECT_ERROR(configure({.debug = 3}), ValueError, "LULL_DEBUG", "3");
}

TEST(DebugMode, NamesTheOpWhoseDerivativeMakesOne) {
  const Parameters parameters;
  const Variable w = parameters.get("weight", {2}, init::zeros());
  optim::Sgd sgd({w});
  const DebugMode debug_mode;
  // Infinity times zero.
  const Function length = [](const Tensor& x) { return sqrt(sum(x * x)); };
  EXPECT_TRUE(Is(length(w), 0));
  EXPECT_ERROR(sgd.minimize(length(w)), ValueError, "operator*: its derivative has a NaN",
               "the variable weight: [0 0]", Line(-2));
  EXPECT_EQ(w.version(), 0);
  for (const Function& slope : {grad(checkpoint(length)), vmap(grad(length)), grad(vmap(length))}) {
    EXPECT_ERROR(eval(slope(zeros({2, 2}))), ValueError, "operator*: its derivative has a NaN");
  }
  const Tensor root = sqrt(with_tangent(zeros({2}), ones({2})));
  EXPECT_ERROR(eval(tangent(cos(root) + 1)), ValueError, "cos: its derivative has a NaN");
}

TEST(DebugMode, FindsInfinitiesOnlyOnRequestAndOnlyWhereTheyAreMade) {
  const Tensor x = tensor({0.0, 1.0}), mask = tensor({0.0, -kInf});
  {
    const DebugMode debug_mode;
    EXPECT_TRUE(Is(1 / x, {kInf, 1}));
  }
  const DebugMode debug_mode({.infinities = true});
  EXPECT_ERROR_HERE(eval(exp(-abs(1 / x))), ValueError, "operator/: its result has an infinity");
  EXPECT_TRUE(Is(softmax(x + mask), {1, 0}));
  const Tensor watched = watch(x);
  EXPECT_ERROR_HERE(gradient(sqrt(watched), watched), ValueError,
                    "sqrt: its derivative has an infinity");
}

TEST(DebugMode, SaysIfAnInputHadOneAlready) {
  const Tensor data = concat({ones({20}), tensor({kNan})});
  eval(data);
  const DebugMode debug_mode;
  EXPECT_TRUE(Is(sum(where(isnan(data), 0, data)), 20));
  EXPECT_ERROR_HERE(eval(data * 2), ValueError, "from 1 to 1, and 1 NaN", "from concat");
}

TEST(DebugMode, ChangesNoHealthyStep) {
  const auto train = [](int debug) {
    const ScopedConfig scoped({.debug = debug});
    random::seed(1);
    const Parameters parameters;
    const nn::MultiHeadAttention attend(parameters, 4, 2);
    optim::Adam adam(parameters.trainable());
    const Tensor x = Stored({1, 3, 4}), hidden = tensor({{false}, {true}, {true}});
    for (int i = 0; i < 2; ++i) {
      const Step step;
      const Tensor h = gelu(attend(x, x, x, {.causal = true, .mask = hidden}));
      adam.minimize(cross_entropy(h, tensor({{1, -100, 3}})) + l2_norm(h * 0) +
                    sum(pow(relu(h), 2)));
    }
    return parameters.trainable()[0].value();
  };
  EXPECT_TRUE(Matches(train(2), Read(train(0))));
}

TEST(DebugMode, DropsAWriteOfANanAndReportsABadIndexAsItself) {
  Variable v(tensor({1.0, kInf}));
  const DebugMode debug_mode;
  v -= v.value();
  EXPECT_ERROR(v.to_vector(), ValueError, "operator-=", Line(-1));
  EXPECT_TRUE(Is(v, {1, kInf}));
  EXPECT_ERROR(eval(log(take(tensor({-1.0, 1.0}), tensor(731)))), ValueError, "take", "731");
}

TEST(DebugMode, ReportsAVariableThatWasWrittenAfterItsRead) {
  const Parameters parameters;
  Variable w = parameters.get("weight", {}, init::ones());
  const Tensor loss = w * w;
  w += 1;
  EXPECT_TRUE(Is(gradient(loss, w), 2));
  const DebugMode debug_mode;
  EXPECT_ERROR_HERE(gradient(loss, w), GradientError, "weight", "operator+=", Line(-3));
  EXPECT_ERROR_HERE(backward(loss), GradientError, "weight");
  EXPECT_TRUE(Is(gradient(w * w, w), 4));
}

TEST(DebugMode, LeavesNoKernelBehindWhenItIsOff) {
  const Tensor x = Stored({8});
  const auto kernels = [&] { return StatsOf([&] { eval(exp(x) + 1); }).kernels_run; };
  {
    const DebugMode debug_mode;
    EXPECT_GT(kernels(), 1);
  }
  EXPECT_EQ(kernels(), 1);
}

TEST(DebugMode, FindsANanInTheHistoryOfAStoredLoss) {
  const Tensor x = watch(tensor({-1.0, 2.0})), loss = sum(square(log(x)));
  EXPECT_TRUE(Is(loss, kNan));
  const DebugMode debug_mode;
  EXPECT_ERROR(eval(gradient(loss, x)), ValueError, "log");
}

TEST(DebugMode, ChecksACheckpointThatWasRecordedWithoutIt) {
  const Tensor whole = checkpoint([](const Tensor& x) { return log(x) + 1; })(-ones({2}));
  const Tensor guarded = checkpoint([](const Tensor& x) {
    const DebugMode debug_mode;
    return sqrt(x) + 1;
  })(-ones({2}));
  EXPECT_ERROR(eval(guarded), ValueError, "sqrt");
  const DebugMode debug_mode;
  EXPECT_ERROR(eval(whole), ValueError, "checkpoint");
}

}  // namespace
}  // namespace lull::test
