// Types: promotion, conversion, and the way to and from the host.
#include <bit>
#include <cmath>
#include <cstdint>
#include <limits>

#include "tests/testing/testing.h"

namespace lull::test {
namespace {

TEST(Promotion, OfTwoTensorsIsPyTorchs) {
  // torch.promote_types, in the order of kAllTypes. i32 stands in for its int16.
  constexpr DType kTable[9][9] = {{boolean, u8, i8, i32, i64, f16, bf16, f32, f64},
                                  {u8, u8, i32, i32, i64, f16, bf16, f32, f64},
                                  {i8, i32, i8, i32, i64, f16, bf16, f32, f64},
                                  {i32, i32, i32, i32, i64, f16, bf16, f32, f64},
                                  {i64, i64, i64, i64, i64, f16, bf16, f32, f64},
                                  {f16, f16, f16, f16, f16, f16, f32, f32, f64},
                                  {bf16, bf16, bf16, bf16, bf16, f32, bf16, f32, f64},
                                  {f32, f32, f32, f32, f32, f32, f32, f32, f64},
                                  {f64, f64, f64, f64, f64, f64, f64, f64, f64}};
  for (int i = 0; i < 9; ++i) {
    for (int j = 0; j < 9; ++j) {
      SCOPED_TRACE(Describe(kAllTypes[i], kAllTypes[j]));
      const Tensor a = tensor({0, 1}, kAllTypes[i]), b = tensor({1, 1}, kAllTypes[j]);
      const DType both = kTable[i][j];
      EXPECT_TRUE(Matches(a * b, both, {{2}, {0, 1}}));
      EXPECT_TRUE(Matches(a / b, IsFloat(both) ? both : f32, {{2}, {0, 1}}));
      EXPECT_TRUE(Matches(where(a, a, b), both, {{2}, {1, 1}}));
      EXPECT_TRUE(Matches(concat({a, b}), both, {{4}, {0, 1, 1, 1}}));
      EXPECT_TRUE(Matches(a < b, boolean, {{2}, {1, 0}}));
    }
  }
  EXPECT_TRUE(Is(tensor({200}, u8) + tensor({-100}, i8) * 1, {100}));
  EXPECT_TRUE(Is(tensor({255}, u8) == tensor({-1}, i8), {false}));
}

TEST(Promotion, HostNumbersAreWeak) {
  for (DType dtype : kAllTypes) {
    SCOPED_TRACE(dtype);
    const Tensor x = tensor({0, 1}, dtype);
    const DType floating = IsFloat(dtype) ? dtype : f32;
    EXPECT_TRUE(Matches(x * true, dtype, {{2}, {0, 1}}));
    EXPECT_TRUE(Matches(x + 2, dtype == boolean ? i64 : dtype, {{2}, {2, 3}}));
    EXPECT_TRUE(Matches(2.5 * x, floating, {{2}, {0, 2.5}}));
    EXPECT_TRUE(Matches(x / 2, floating, {{2}, {0, 0.5}}));
    EXPECT_TRUE(Matches(x < 0.5, boolean, {{2}, {1, 0}}));
    EXPECT_TRUE(Matches(sqrt(x), floating, {{2}, {0, 1}}));
  }
}

TEST(Promotion, RankZeroTensorYieldsWithinItsKind) {
  EXPECT_EQ((ones({2}, f32) * tensor(2.0, f64)).dtype(), f64);
  EXPECT_EQ((ones({2}, f16) * tensor(2.0, f32)).dtype(), f16);
  EXPECT_EQ((ones({2}, u8) * tensor(2, i64)).dtype(), u8);
  EXPECT_EQ((ones({2}, i64) * tensor(2.0, f64)).dtype(), f64);
  EXPECT_EQ((ones({}, f32) * tensor(2.0, f64)).dtype(), f64);
}

TEST(Promotion, HostNumbersKeepAllTheirBits) {
  constexpr int64_t kOdd = (int64_t{1} << 53) + 1;
  EXPECT_EQ((tensor(2, i64) + kOdd).item<int64_t>(), kOdd + 2);
  EXPECT_TRUE(Is(tensor({kOdd - 1, kOdd}, i64) == kOdd, {false, true}));
  EXPECT_EQ((tensor(1.0, f64) * 0.1).item(), 0.1);
}

TEST(Conversion, BetweenEveryPairOfTypes) {
  for (DType from : kAllTypes) {
    for (DType to : kAllTypes) {
      // A float outside an integer type's range has no defined result, and integers wrap.
      const double range = IsFloat(from) && !IsFloat(to) ? 127 : 30'000;
      const Array x = Sample({3, 37}, from, IsFloat(from) && to == u8 ? 0 : -range, range);
      for (Layout layout : kLayouts) {
        EXPECT_TRUE(Matches(ToTensor(x, from, layout).to(to), to, RoundTo(x, to)))
            << Describe(from, to, layout);
      }
    }
  }
  EXPECT_TRUE(Is(tensor({kNan, -0.0, 0.25, 256.0}).to(boolean), {true, false, true, true}));
  EXPECT_TRUE(Is(tensor({(int64_t{1} << 32) + 5}, i64).to(i32), {5}));
}

TEST(Conversion, ToSixteenBitsRoundsToEven) {
  Values values = {kNan, kInf, -kInf, -0.0, 65504, 65519, 65520, 0x1.fefffep127, 0x1.ffp127};
  for (int exponent : {-140, -133, -127, -26, -25, -24, -20, -15, -14, 0, 15}) {
    for (int i = 0; i < 4096; ++i) values.push_back(std::ldexp(1 + i / 4096.0, exponent));
  }
  const Array x = RoundTo({{static_cast<int64_t>(values.size())}, values}, f32);
  for (DType dtype : {f16, bf16}) {
    EXPECT_TRUE(Identical(ToTensor(x).to(dtype), RoundTo(x, dtype))) << dtype;
    // The round trip must not be simplified away.
    EXPECT_TRUE(Identical((ToTensor(x) * 1).to(dtype).to(f32) * 1, RoundTo(x, dtype))) << dtype;
    EXPECT_TRUE(Identical(ToTensor(x, dtype), RoundTo(x, dtype))) << dtype;
    // Cutting off this NaN's low bits would leave infinity.
    const std::vector<float> nan = {std::bit_cast<float>(0x7f800001)};
    EXPECT_TRUE(Is(from_data(nan, {}).to(dtype), kNan)) << dtype;
  }
}

template <class T>
void ExpectRoundTrip(DType dtype, T extreme) {
  const std::vector<T> values = {std::numeric_limits<T>::lowest(), 1, extreme};
  const Tensor x = from_data(values, {3});
  EXPECT_EQ(x.dtype(), dtype);
  EXPECT_EQ(x.to_vector<T>(), values);
}

TEST(Host, ElementTypesSurviveTheRoundTrip) {
  ExpectRoundTrip<uint8_t>(u8, UINT8_MAX);
  ExpectRoundTrip<int8_t>(i8, INT8_MAX);
  ExpectRoundTrip<int16_t>(i32, INT16_MAX);
  ExpectRoundTrip<uint16_t>(i32, UINT16_MAX);
  ExpectRoundTrip<int32_t>(i32, INT32_MAX);
  ExpectRoundTrip<uint32_t>(i64, UINT32_MAX);
  ExpectRoundTrip<int64_t>(i64, INT64_MAX);
  ExpectRoundTrip<uint64_t>(i64, INT64_MAX);
  ExpectRoundTrip<float>(f32, 0x1p-149F);
  ExpectRoundTrip<double>(f64, 0x1p-1074);
  const bool flags[] = {true, false};
  EXPECT_EQ(from_data(flags, {2}).dtype(), boolean);
  EXPECT_EQ(from_data(flags, {2}).to_vector<bool>(), std::vector<bool>({true, false}));
}

TEST(Host, FromDataCopies) {
  std::vector<float> values = {1, 2};
  const Tensor x = from_data(values, {2, 1});
  values[0] = 9;
  EXPECT_TRUE(Is(x, {{1}, {2}}));
}

TEST(Metadata, OfATensor) {
  const Tensor x = zeros({2, 3, 1, 1, 1, 1, 4}, i8);
  EXPECT_EQ(x.size(), 24);
  EXPECT_EQ(x.shape().rank(), 7);
  EXPECT_EQ(x.shape()[-1], 4);
  EXPECT_NE(x.shape(), Shape({2, 3}));
  EXPECT_EQ(x.device(), Device::cpu());
  EXPECT_EQ(x.storage(), Storage::dense);
  EXPECT_EQ(ones({1}, x.options()).dtype(), i8);
  EXPECT_TRUE(Device::best().available());
  EXPECT_EQ(Describe(Shape{2, 3}, Shape{}, bf16, Device::cpu()), "(2, 3) () bf16 cpu ");
}

TEST(Promotion, ATensorWithoutAxesIsNotRoundedToSixteenBitsFirst) {
  const Tensor h = watch(full({1}, 1024, f16)), scale = watch(tensor(0x1p-30));
  EXPECT_TRUE(Matches(h / sum(ones({1 << 17}, boolean)), f16, {{1}, {0x1p-7}}));
  EXPECT_TRUE(Matches(scale * h, f16, {{1}, {0x1p-20}}));
  EXPECT_TRUE(Matches(gradient(scale * h, scale), f32, {{}, {1024}}));
}

}  // namespace
}  // namespace lull::test
