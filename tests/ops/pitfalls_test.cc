// Small inputs on which other lazy and fusing libraries have gone wrong.
#include <cstdint>
#include <set>

#include "tests/testing/testing.h"

namespace lull::test {
namespace {

// Each case must hold however the work is fused and cached.
class Pitfalls : public testing::TestWithParam<int> {
  static constexpr Config kConfigs[] = {{}, {.fuse = false}, {.jit = false}, {.eager = true}};
  ScopedConfig config_{kConfigs[GetParam()]};
};
INSTANTIATE_TEST_SUITE_P(Configs, Pitfalls, testing::Range(0, 4));

TEST_P(Pitfalls, PlanKeyHoldsTheWiring) {
  const auto build = [](bool subtract_e) {
    const Tensor a = tensor(3.0), b = tensor(5.0), c = tensor(2.0), d = a + b, e = a + c;
    return d * e - (subtract_e ? e : d);
  };
  EXPECT_EQ(build(true).item(), 35);
  EXPECT_EQ(build(false).item(), 32);
}

TEST_P(Pitfalls, LogarithmsOfOneValueStayApart) {
  const Tensor x = tensor(8.0), natural = log(x), binary = log2(x);
  eval({natural, binary});
  EXPECT_TRUE(Is(natural, 2.0794415));
  EXPECT_TRUE(Is(binary, 3));
}

TEST_P(Pitfalls, NegativeStrideInAFusedKernel) {
  EXPECT_TRUE(Is(flip(flip(arange(6, f32)) * 2), {0, 2, 4, 6, 8, 10}));
  EXPECT_TRUE(Is(flip(flip(ToTensor(Iota({6}))) * 2), {0, 2, 4, 6, 8, 10}));
}

TEST_P(Pitfalls, ReluAfterLinearKeepsNan) {
  const Tensor x = tensor({{kNan, 1.0}, {2.0, 3.0}}), w = tensor({{1.0, 1.0}, {-1.0, -1.0}});
  EXPECT_TRUE(Is(relu(linear(x, w)), {{kNan, kNan}, {5, 0}}));
  EXPECT_TRUE(Is(relu(linear(x, w, ones({2}))), {{kNan, kNan}, {6, 0}}));
}

TEST_P(Pitfalls, TimesZeroIsNotFolded) {
  EXPECT_TRUE(Is(tensor({kNan, kInf, 1.0}) * 0, {kNan, kNan, 0}));
}

TEST_P(Pitfalls, ReductionOverATransposedInput) {
  const Tensor x = transpose(tensor({{1, 2, 3, 4}, {5, 8, 11, 14}}, f32));
  const Tensor means = mean(x, 1), variances = var(x, 1);
  eval({means, variances});
  EXPECT_TRUE(Is(means, {3, 5, 7, 9}));
  EXPECT_TRUE(Is(variances, {4, 9, 16, 25}));
}

TEST_P(Pitfalls, PadKeepsItsFill) { EXPECT_TRUE(Is(pad(tensor({3.0, 4.0}), {{0, 1}}, 7)[2], 7)); }

TEST_P(Pitfalls, PadStaysBehindADivision) {
  const Tensor padded = pad(tensor({2.0, 4.0, 6.0}) / tensor({2.0}), {{1, 0}});
  EXPECT_TRUE(Is(broadcast_to(padded, {2, 4}), {{0, 1, 2, 3}, {0, 1, 2, 3}}));
}

TEST_P(Pitfalls, ScaleReachesTheBias) {
  const Tensor x = tensor({{1, 2}, {3, 4}}, f32), bias = tensor({10.0, 20.0});
  EXPECT_TRUE(Is(0.5 * (matmul(x, eye(2)) + bias), {{5.5, 11}, {6.5, 12}}));
  EXPECT_TRUE(Is(0.5 * linear(x, eye(2), bias), {{5.5, 11}, {6.5, 12}}));
}

TEST_P(Pitfalls, MatmulBatchWithStrideZero) {
  const Tensor x = broadcast_to(tensor({{1, 2}, {3, 4}}, f32), {2, 2, 2});
  const Tensor y = tensor({{{1, 0}, {0, 1}}, {{0, 1}, {1, 0}}}, f32);
  EXPECT_TRUE(Is(matmul(x, y), {{{1, 2}, {3, 4}}, {{2, 1}, {4, 3}}}));
}

TEST_P(Pitfalls, UnlikeScalarsInOneFlush) {
  const Tensors y = {tensor({1.0, 2.0}) + 1.25, tensor({3.0, 4.0}) + 1.5,
                     tensor({5.0, 6.0}) + 1.75};
  eval(y);
  EXPECT_TRUE(Is(stack(y), {{2.25, 3.25}, {4.5, 5.5}, {6.75, 7.75}}));
}

TEST_P(Pitfalls, ScalarsThatWereEqualInThePlansFirstRun) {
  const Tensor x = tensor({1.0, 2.0});
  EXPECT_TRUE(Is(x * 2 + x * 2, {4, 8}));
  EXPECT_TRUE(Is(x * 2 + x * 3, {5, 10}));
}

TEST_P(Pitfalls, InputsThatAliasedInThePlansFirstRun) {
  const Tensor x = tensor({1.0, 2.0}), y = tensor({5.0, 7.0});
  EXPECT_TRUE(Is(square(x) - square(x), {0, 0}));
  EXPECT_TRUE(Is(square(x) - square(y), {-24, -45}));
}

TEST_P(Pitfalls, SignedZerosStayApart) {
  const Tensor x = tensor(2.0), positive = 1 / (x * 0.0), negative = 1 / (x * -0.0);
  eval({positive, negative});
  EXPECT_EQ(positive.item(), kInf);
  EXPECT_EQ(negative.item(), -kInf);
  for (int i = 0; i < 4; ++i) {
    Step step;
    EXPECT_EQ((1 / (x * 0.0)).item(), kInf);
    EXPECT_EQ((1 / (x * -0.0)).item(), -kInf);
  }
}

TEST_P(Pitfalls, BufferReuseIsNotStoredInThePlan) {
  Variable a(tensor(1.0)), b(tensor(2.0));
  b += a;
  EXPECT_EQ(b.item(), 3);
  const Tensor c = b + a;
  EXPECT_EQ(c.item(), 4);
  EXPECT_EQ(b.item(), 3);
}

TEST_P(Pitfalls, SharedConstantIsNotOverwritten) {
  const Tensor shared = tensor(42.0);
  for (int i = 0; i < 2; ++i) {
    for (const Tensor& initial : {tensor(42.0), full({}, 42), shared}) {
      Variable v(initial);
      v += 1;
      EXPECT_EQ(v.item(), 43);
    }
  }
}

TEST_P(Pitfalls, PendingReaderDoesNotSeeALaterWrite) {
  Variable x(tensor({1.0, 2.0}));
  const Tensor r = x + 10;
  x.scatter_assign(tensor({0}), tensor(9.0));
  EXPECT_TRUE(Is(x, {9, 2}));
  EXPECT_TRUE(Is(r, {11, 12}));
}

TEST_P(Pitfalls, ReadDoesNotCutTheGradient) {
  const Tensor x = watch(ones({3, 3})), y = x + ones({3, 3, 3});
  EXPECT_EQ((y < 1).to_vector<int>(), std::vector<int>(27, 0));
  EXPECT_TRUE(Matches(gradient(sum(y * y), x), {{3, 3}, Values(9, 12)}));
}

TEST_P(Pitfalls, GradientSeesTheSameDropoutMask) {
  const Tensor x = watch(ones({64})), y = x * random::bernoulli(0.5, {64}) * 2;
  const Tensor dx = gradient(sum(y), x);
  EXPECT_TRUE(Matches(dx, Read(y), kExact));
}

TEST_P(Pitfalls, DrawsAreNeitherMergedNorFrozen) {
  std::set<Values> draws;
  for (int i = 0; i < 2; ++i) {
    Step step;
    const Tensor a = random::uniform({64}), b = random::uniform({64}), c = random::normal({64});
    eval({a, b});
    draws.insert({Read(a).data, Read(b).data});
    EXPECT_EQ(Read(c - c).data, Values(64, 0));
  }
  EXPECT_EQ(draws.size(), 4);
}

TEST_P(Pitfalls, ProductsGradientDoesNotDivideByZero) {
  const Tensor x = watch(tensor({2, 0, 3, 4}, f32));
  EXPECT_TRUE(Is(gradient(prod(x), x), {0, 24, 0, 0}));
  Tensors running;
  for (int stop = 1; stop <= 4; ++stop) running.push_back(prod(x[Slice{0, stop}]));
  EXPECT_TRUE(Is(gradient(sum(stack(running)), x), {1, 32, 0, 0}));
  const Tensor two_zeros = watch(tensor({2, 0, 0, 4}, f32));
  EXPECT_TRUE(Is(gradient(prod(two_zeros), two_zeros), {0, 0, 0, 0}));
}

TEST_P(Pitfalls, BranchNotTakenGivesNoNan) {
  const Tensor a = watch(tensor(100.0)), y = where(a <= 0, exp(a), 1 + a);
  EXPECT_TRUE(Is(gradient(y, a), 1));
  EXPECT_TRUE(Is(y, 101));
}

TEST_P(Pitfalls, DuplicateIndicesAddUp) {
  const Tensor x = watch(tensor({1.0}));
  EXPECT_TRUE(Is(gradient(take(x, tensor({0, 0})), x, {.seed = tensor({0.2, 0.3})}), {0.5}));
}

TEST_P(Pitfalls, FloorDivisionDoesNotTruncate) {
  EXPECT_TRUE(Is(floor_divide(tensor({-7, 7, -7, 1}), tensor({2, 2, -2, -2})), {-4, 3, 3, -1}));
}

TEST_P(Pitfalls, IntegerDivisionDoesNotTrap) {
  EXPECT_ERROR_HERE(floor_divide(tensor(1), tensor(0)).item(), ValueError, "floor_divide");
  EXPECT_EQ((tensor(INT32_MIN) % tensor(-1)).item(), 0);
  EXPECT_EQ((tensor(INT64_MIN, i64) % tensor(-1, i64)).item(), 0);
  EXPECT_EQ(floor_divide(tensor(INT32_MIN), -1).item(), INT32_MIN);
  EXPECT_EQ(floor_divide(tensor(INT64_MIN, i64), -1).item<int64_t>(), INT64_MIN);
}

TEST_P(Pitfalls, EmptyOperands) {
  EXPECT_TRUE(Is(ones({2, 3}) + matmul(ones({2, 0}), ones({0, 3})), {{1, 1, 1}, {1, 1, 1}}));
}

TEST_P(Pitfalls, ArgmaxAndMaxAgreeOnNan) {
  const Tensor x = tensor({3.0, kNan, 1.0, 5.0});
  EXPECT_TRUE(Is(argmax(x), 1));
  EXPECT_TRUE(Is(max(x), kNan));
}

TEST_P(Pitfalls, ReluDoesNotHideANan) {
  EXPECT_TRUE(Is(relu(sqrt(tensor({4.0, -1.0}))), {2, kNan}));
}

}  // namespace
}  // namespace lull::test
