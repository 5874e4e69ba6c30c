// Tensors from numbers.
#include <cstdint>

#include "tests/testing/testing.h"

namespace lull::test {
namespace {

TEST(Creation, LiteralChoosesItsType) {
  EXPECT_TRUE(Matches(tensor(true), boolean, {{}, {1}}));
  EXPECT_TRUE(Matches(tensor({7}), i32, {{1}, {7}}));
  EXPECT_TRUE(Matches(tensor({1, 2.5}), f32, {{2}, {1, 2.5}}));
  EXPECT_TRUE(Matches(tensor({{1, 2, 3}, {4, 5, 6}}), i32, {{2, 3}, {1, 2, 3, 4, 5, 6}}));
  EXPECT_TRUE(Matches(tensor({{0.1}}, f64), f64, {{1, 1}, {0.1}}));
  EXPECT_EQ(tensor({}).shape(), Shape({0}));
}

TEST(Creation, ConstantsInEveryType) {
  for (DType dtype : kAllTypes) {
    SCOPED_TRACE(dtype);
    for (const Dims& shape : {Dims{}, Dims{0, 2}, Dims{3, 37}}) {
      const auto filled = [&](double e) { return Array{shape, Values(Count(shape), e)}; };
      EXPECT_TRUE(Matches(zeros(shape, dtype), dtype, filled(0)));
      EXPECT_TRUE(Matches(ones(shape, dtype), dtype, filled(1)));
      EXPECT_TRUE(Matches(full(shape, 3.1, dtype), dtype, filled(RoundTo(3.1, dtype))));
      EXPECT_TRUE(Matches(zeros_like(ones(shape, dtype)), dtype, filled(0)));
      EXPECT_TRUE(Matches(ones_like(zeros(shape, dtype)), dtype, filled(1)));
    }
    for (int n : {0, 1, 19}) {
      const Array identity = Generate({n, n}, [](const Dims& i) { return i[0] == i[1] ? 1.0 : 0; });
      EXPECT_TRUE(Matches(eye(n, dtype), dtype, identity));
    }
  }
  EXPECT_TRUE(Identical(full({1}, -0.0), {{1}, {-0.0}}));
  EXPECT_TRUE(Is(zeros_like(tensor({kNan, kInf})), {0, 0}));
}

TEST(Creation, Arange) {
  EXPECT_TRUE(Matches(arange(300'007), i64, Iota({300'007})));
  EXPECT_TRUE(Matches(arange(300'007, f32), f32, Iota({300'007})));
  for (DType dtype : {u8, i8, i32, f16, bf16, f64}) {
    EXPECT_TRUE(Matches(arange(70, dtype), dtype, Iota({70}))) << dtype;
  }
  EXPECT_TRUE(Is(arange(2, 5), {2, 3, 4}));
  EXPECT_TRUE(Is(arange(5, -3, -3), {5, 2, -1}));
  EXPECT_TRUE(Is(transpose(reshape(arange(6), {2, 3}))[Slice{1, {}}] * 2, {{2, 8}, {4, 10}}));
  EXPECT_EQ(arange(5, 2).shape(), Shape({0}));
  EXPECT_EQ(arange(INT64_MAX - 2, INT64_MAX).to_vector<int64_t>(),
            std::vector<int64_t>({INT64_MAX - 2, INT64_MAX - 1}));
}

TEST(Creation, FromPixelsKeepsTheFirstChannels) {
  std::vector<uint8_t> rgba = {0, 80, 160, 240, 1, 2, 3, 4};
  const Tensor red = from_pixels(rgba, 2, 1, 1), all = from_pixels(rgba, 1, 2, 4);
  EXPECT_TRUE(Matches(from_pixels({rgba.data(), 4}, 1, 1), i32, {{1, 1, 3}, {0, 80, 160}}));
  rgba[0] = 9;
  EXPECT_TRUE(Matches(red, i32, {{2, 1, 1}, {0, 1}}));
  EXPECT_TRUE(Matches(all, i32, {{1, 2, 4}, {0, 80, 160, 240, 1, 2, 3, 4}}));
  EXPECT_EQ(from_pixels({}, 0, 5).shape(), Shape({0, 5, 3}));
  EXPECT_ERROR_HERE(from_pixels(rgba, 1, 2, 5), ValueError, "from_pixels", "channels", "5");
  EXPECT_ERROR_HERE(from_pixels(rgba, 1, 2, 0), ValueError, "channels", "0");
  EXPECT_ERROR_HERE(from_pixels(rgba, 2, 2), ShapeError, "from_pixels", "16", "8");
  EXPECT_ERROR_HERE(from_pixels(rgba, -1, -2), ShapeError, "negative");
}

TEST(Creation, LinspaceHitsBothEnds) {
  EXPECT_TRUE(Matches(linspace(1, -1, 5), f32, {{5}, {1, 0.5, 0, -0.5, -1}}));
  EXPECT_TRUE(Is(linspace(3, 9, 1), {3}));
  EXPECT_EQ(linspace(3, 9, 0).shape(), Shape({0}));
  for (DType dtype : {f32, f64}) {
    for (int count = 2; count <= 70; ++count) {
      const Values x = Read(linspace(0.1, 0.7, count, dtype)).data;
      EXPECT_EQ(x.front(), RoundTo(0.1, dtype));
      EXPECT_EQ(x.back(), RoundTo(0.7, dtype)) << count;
    }
  }
}

}  // namespace
}  // namespace lull::test
