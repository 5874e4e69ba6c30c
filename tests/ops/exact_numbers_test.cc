// Numbers lose no digits on their way in, between types, or out.

#include <cmath>
#include <thread>

#include "tests/testing/testing.h"

namespace lull::test {
namespace {

TEST(HostIntegers, DoNotPassThroughADouble) {
  EXPECT_EQ(full({1}, INT64_MAX, i64).item<int64_t>(), INT64_MAX);
  EXPECT_EQ(pad(zeros({1}, i64), {{1, 0}}, INT64_MAX - 1)[0].item<int64_t>(), INT64_MAX - 1);
}

TEST(Linspace, RoundsIntegersDown) {
  EXPECT_TRUE(Is(linspace(-1, 1, 5, i32), {-1, -1, 0, 0, 1}));
  EXPECT_TRUE(Is(linspace(-0.5, 1, 1, i32), {-1}));
  EXPECT_ERROR(linspace(0, 300, 3, u8), ValueError, "300");
}

TEST(SixteenBits, AreRoundedToOnlyOnce) {
  for (const DType dtype : {f16, bf16}) {
    const double half = Epsilon(dtype) / 2, nudge = 0x1p-40;
    const std::vector numbers = {
        1 + half + nudge, 1 + half, -1 - 3 * half + nudge, 1e300, kNan, 0.0};
    const Literal expected = {1 + 2 * half, 1.0, -1 - 2 * half, kInf, kNan, 0.0};
    EXPECT_TRUE(Is(from_data(numbers, {6}).to(dtype), expected, kExact));
    EXPECT_TRUE(Is(from_data(numbers, {6}, dtype), expected, kExact));
    EXPECT_TRUE(Is(full({}, numbers[0], dtype), 1 + 2 * half, kExact));
  }
  EXPECT_TRUE(Is(tensor((1 << 30) + (1 << 22) + 1).to(bf16), (1 << 30) + (1 << 23), kExact));
}

TEST(F64, NeverNarrowsSilently) {
  const Tensor x = tensor({0.1, 0.2}, f64);
  EXPECT_EQ((sum(x) * eye(2)).dtype(), f64);
  EXPECT_EQ((ones({2}, bf16) + sum(x)).dtype(), f64);
  EXPECT_EQ((ones({2}, bf16) + tensor(0.5)).dtype(), bf16);

  const Tensor choice = where(x > 0.15, 0.3, 0.1);
  EXPECT_EQ(choice.dtype(), f32);
  EXPECT_TRUE(Is(x * choice, {0.1 * 0.1, 0.2 * 0.3}, kExact));
  eval(choice);
  EXPECT_TRUE(Is(x * where(x < 0.15, 0.7, choice), {0.1 * 0.7, 0.2 * 0.3}, kExact));
  EXPECT_TRUE(Is(x * flip(-choice, 0), {0.1 * -0.3, 0.2 * -0.1}, kExact));
  EXPECT_TRUE(Is(x * (1 - (x > 0.15) * 0.1), {0.1, 0.2 * (1 - 0.1)}, kExact));
  EXPECT_TRUE(Is(x + (x > 0.15) * 0.1, {0.1, 0.2 + 0.1}, kExact));
}

TEST(AReadThatNamesNoType, NeverRounds) {
  EXPECT_ERROR_HERE(tensor({0.1}, f64).to_vector(), ValueError, "to_vector<T>");
  EXPECT_ERROR_HERE(tensor({(1 << 24) + 1}, i64).to_vector(), ValueError, "to_vector<T>",
                    "16777217");
  EXPECT_ERROR_HERE(Variable(tensor(INT64_MAX, i64)).item(), ValueError, "item<T>");
  EXPECT_EQ(tensor({1 << 25, -3}, i64).to_vector(), (std::vector<float>{1 << 25, -3}));
  EXPECT_EQ(tensor({0.1}, f64).to_vector<float>(), std::vector{0.1F});
}

TEST(TheDefaultType, CanBeSetForEveryThread) {
  const ScopedConfig scoped({.default_dtype = f64});
  std::thread([] { EXPECT_EQ(ones({1}).dtype(), f64); }).join();
  {
    const Defaults inner(f32);
    EXPECT_EQ(tensor(0.5).dtype(), f32);
  }
  EXPECT_EQ((arange(2) * 0.1).dtype(), f64);
  EXPECT_ERROR(configure({.default_dtype = i32}), ValueError, "default_dtype");
}

TEST(Draws, ARareOutcomeIsAsRareAsAsked) {
  // Draws of 24 bits would give four of each.
  for (const double p : {1e-12, 1 - 1e-12})
    EXPECT_FALSE(any_of(random::bernoulli(p, {1 << 26}, boolean) == (p < 0.5)).item<bool>());
}

TEST(Draws, LargeLogitsKeepTheirOdds) {
  random::seed(1);
  EXPECT_NEAR(mean(random::categorical(full({4000, 2}, 1e9))).item(), 0.5, 0.04);
  EXPECT_TRUE(Is(random::categorical(tensor({{0.0, kInf}, {-kInf, -3e38}})), {1, 1}));
}

}  // namespace
}  // namespace lull::test
