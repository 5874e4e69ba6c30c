// Transcendentals against long double, and sums that are long enough to drift.
#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>
#include <numbers>
#include <random>

#include "tests/testing/op_tables.h"
#include "tests/testing/testing.h"
#include "tests/testing/ulp.h"

namespace lull::test {
namespace {

// Bit patterns spread over all of the type, then the places where approximations change or cancel.
Array Sweep(DType dtype) {
  Values x = {0.0, -0.0, kInf, -kInf, kNan};
  if (dtype == f64) {
    std::mt19937_64 bits(1);
    for (int i = 0; i < 20'000; ++i) x.push_back(std::bit_cast<double>(bits()));
    x.insert(x.end(), {0x1p-1074, -0x1p-1030, 0x1.fffffffffffffp1023, 0x1.6ac5b262ca1ffp+849});
  } else {
    for (uint64_t bits = 0; bits >> 32 == 0; bits += dtype == f32 ? 32'771 : 65'536) {
      x.push_back(std::bit_cast<float>(static_cast<uint32_t>(bits)));
    }
    x.insert(x.end(), {0x1p-149, 0x1.fffffep127, 0x1.f37c8ap+95});
  }
  for (double range : {1.0, 4.0, 20.0, 110.0, 760.0, 1e5}) {
    const Values dense = Uniform({8000}, -range, range, 1).data;
    x.insert(x.end(), dense.begin(), dense.end());
  }
  for (int i = 1; i <= 1000; ++i) x.push_back(i * i * std::numbers::pi / 2);
  for (int i = 0; i <= 53; ++i) {
    for (double offset : {std::ldexp(1.0, -i), std::ldexp(-1.5, -i)}) {
      x.insert(x.end(), {1 + offset, -1 + offset});
    }
  }
  return RoundTo({{static_cast<int64_t>(x.size())}, x}, dtype);
}

// The index of the worst element, and its error.
std::pair<size_t, Real> Worst(const Tensor& y, const std::function<Real(size_t)>& exact) {
  const Values got = Read(y).data;
  const DType dtype = y.dtype();
  std::pair<size_t, Real> worst = {0, 0};
  for (size_t i = 0; i < got.size(); ++i) {
    const Real error = UlpError(got[i], exact(i), dtype);
    if (error > worst.second) worst = {i, error};
  }
  return worst;
}

class WithinFourUlp : public testing::TestWithParam<DType> {};
INSTANTIATE_TEST_SUITE_P(Floats, WithinFourUlp, testing::ValuesIn(kFloatTypes),
                         testing::PrintToStringParamName());

TEST_P(WithinFourUlp, UnaryOps) {
  const Array x = Sweep(GetParam());
  const Tensor input = ToTensor(x, GetParam());
  for (const UnaryOp& op : UnaryOps()) {
    if (op.accuracy != Accuracy::four_ulp) continue;
    const auto [at, error] = Worst(op.op(input), [&](size_t i) { return op.exact(x.data[i]); });
    EXPECT_LE(error, 4) << op.name << " of " << x.data[at];
  }
}

TEST_P(WithinFourUlp, BinaryOps) {
  const DType dtype = GetParam();
  Array a = Sweep(dtype), b = a;
  std::shuffle(b.data.begin(), b.data.end(), std::mt19937_64(2));
  // Exponents that put a power anywhere in the type's range, where its logarithm's error shows.
  const double range = dtype == f64 ? 700 : dtype == f16 ? 11 : 87;
  const Array bases = Sample({20'000}, dtype, 0, 3);
  const Array exponents = Zip(bases, Uniform({20'000}, -range, range, 3),
                              [](double base, double target) { return target / std::log(base); });
  const Array edges = {{12}, {0.0, -0.0, 1, -1, 2, -2, 3, -3, 0.5, kInf, -kInf, kNan}};
  a = Concat(Concat(a, bases, 0), {{144}, Broadcast(edges, {12, 12}).data}, 0);
  b = Concat(Concat(b, RoundTo(exponents, dtype), 0),
             {{144}, Broadcast(Array{{12, 1}, edges.data}, {12, 12}).data}, 0);
  for (const BinaryOp& op : BinaryOps()) {
    if (op.accuracy != Accuracy::four_ulp) continue;
    const auto [at, error] = Worst(op.op(ToTensor(a, dtype), ToTensor(b, dtype)),
                                   [&](size_t i) { return op.exact(a.data[i], b.data[i]); });
    EXPECT_LE(error, 4) << op.name << " of " << a.data[at] << " and " << b.data[at];
  }
}

// A fixed exponent invites multiplications and square roots, whose edge cases differ.
TEST_P(WithinFourUlp, PowerWithAHostExponent) {
  const Array all = Sweep(GetParam());
  const Array x = Concat(Take(all, Range(0, 5), 0), Take(all, Range(5, all.shape[0], 7), 0), 0);
  const Tensor input = ToTensor(x, GetParam());
  for (double exponent : {0.0, 1.0, 2.0, 3.0, 4.0, 17.0, -1.0, -2.0, 0.5, -0.5, 1.5}) {
    const auto [at, error] =
        Worst(pow(input, exponent), [&](size_t i) { return std::pow(Real{x.data[i]}, exponent); });
    EXPECT_LE(error, 4) << x.data[at] << " to the " << exponent;
  }
}

TEST(Powers, ThatTheTypeHoldsAreExact) {
  for (const DType dtype : {f32, f64}) {
    Values bases, exponents, powers;
    for (int base = -300; base <= 300; ++base) {
      double power = 1;
      for (int n = 0; n < 60 && std::abs(power) < 1 / Epsilon(dtype); ++n) {
        bases.insert(bases.end(), {1.0 * base, 1.0 * base * base});
        exponents.insert(exponents.end(), {1.0 * n, n / 2.0});
        powers.insert(powers.end(), {power, std::abs(power)});
        power *= base;
      }
    }
    const Dims shape = {std::ssize(bases)};
    EXPECT_TRUE(Matches(pow(ToTensor({shape, bases}, dtype), ToTensor({shape, exponents}, dtype)),
                        {shape, powers}, kExact));
  }
}

// Quotients of every size, and those that lie just beside a whole number.
TEST(Remainders, AreExactForAllPairsOfBytes) {
  for (const auto& [dtype, least] : {std::pair(u8, 0), std::pair(i8, -128)}) {
    std::vector<int64_t> a, b, quotients, rests;
    for (int dividend = least; dividend < least + 256; ++dividend) {
      for (int divisor = least; divisor < least + 256; ++divisor) {
        if (divisor == 0 || (dividend == -128 && divisor == -1)) continue;
        const int rest = (dividend % divisor + divisor) % divisor;
        a.push_back(dividend);
        b.push_back(divisor);
        quotients.push_back((dividend - rest) / divisor);
        rests.push_back(rest);
      }
    }
    const Tensor x = from_data(a, {std::ssize(a)}, dtype), y = from_data(b, {std::ssize(b)}, dtype);
    EXPECT_EQ(floor_divide(x, y).to_vector<int64_t>(), quotients);
    EXPECT_EQ((x % y).to_vector<int64_t>(), rests);
  }
}

TEST(Remainders, AreExactBesideTheLargestMultiples) {
  for (const auto& [dtype, top] : {std::pair<DType, int64_t>(i32, INT32_MAX - 1),
                                   std::pair<DType, int64_t>(i64, (int64_t{1} << 50) - 2)}) {
    std::vector<int64_t> a, b, quotients;
    for (int64_t divisor = 2; divisor < 3000; ++divisor) {
      const int64_t most = top / divisor;
      for (const int64_t sign : {1, -1}) {
        for (const int64_t off : {-1, 0, 1}) {
          a.push_back(sign * most * divisor + off);
          b.push_back(divisor);
          quotients.push_back(sign * most - (off < 0 ? 1 : 0));
        }
      }
    }
    const Tensor x = from_data(a, {std::ssize(a)}, dtype), y = from_data(b, {std::ssize(b)}, dtype);
    EXPECT_EQ(floor_divide(x, y).to_vector<int64_t>(), quotients);
    EXPECT_EQ(floor_divide(-x, -y).to_vector<int64_t>(), quotients);
  }
}

TEST(Remainders, AreExact) {
  std::mt19937_64 bits(3);
  const auto any = [&](int width) {
    return static_cast<int64_t>(bits()) >> (64 - width + bits() % width);
  };
  for (const int width : {32, 64}) {
    std::vector<int64_t> a, b, quotients, rests;
    while (a.size() < 20'000) {
      const int64_t divisor = any(width), drawn = any(width);
      if (divisor == 0 || divisor == -1) continue;
      const int64_t dividend = a.size() % 2 == 0 ? drawn : (drawn - drawn % divisor) ^ 1;
      const int64_t short_by = dividend % divisor != 0 && (dividend < 0) != (divisor < 0) ? 1 : 0;
      a.push_back(dividend);
      b.push_back(divisor);
      quotients.push_back(dividend / divisor - short_by);
      rests.push_back(dividend % divisor + short_by * divisor);
    }
    const DType dtype = width == 32 ? i32 : i64;
    const Tensor x = from_data(a, {20'000}, dtype), y = from_data(b, {20'000}, dtype);
    EXPECT_EQ(floor_divide(x, y).to_vector<int64_t>(), quotients);
    EXPECT_EQ((x % y).to_vector<int64_t>(), rests);
  }
  for (const DType dtype : {f32, f64}) {
    const Array b = Sample({20'000}, dtype, -3, 3);
    const Array a = RoundTo(
        Map(b, [&](double divisor) { return divisor * static_cast<double>(any(60)); }), dtype);
    const Array rests = Zip(a, b, [](double x, double y) {
      const double rest = std::fmod(x, y);
      return rest == 0 ? std::copysign(0.0, y) : (rest < 0) != (y < 0) ? rest + y : rest;
    });
    EXPECT_TRUE(Identical(ToTensor(a, dtype) % ToTensor(b, dtype), RoundTo(rests, dtype)));
  }
}

TEST(LongSums, DoNotDriftInF32) {
  // One running f32 total would be off by several percent.
  constexpr int64_t kCount = 6'000'000;
  const Tensor x = from_data(std::vector<float>(kCount, 0.1F), {kCount});
  const Tolerance close = {0, 1e-5};
  const double half = 0.1 * kCount / 2;
  EXPECT_TRUE(Is(sum(x), 2 * half, close));
  EXPECT_TRUE(Is(mean(x * 3), 0.3, close));
  EXPECT_TRUE(Is(sum(reshape(x, {2, -1}), 1), {half, half}, close));
  EXPECT_TRUE(Is(sum(reshape(x, {-1, 2}), 0), {half, half}, close));
  EXPECT_TRUE(Is(sum(transpose(reshape(x, {-1, 2})), 1), {half, half}, close));
  EXPECT_TRUE(Is(sum(reshape(x, {-1, 2, 3}), {0, 2}), {half, half}, close));
  EXPECT_TRUE(Is(sum(full({kCount}, 0.1)), 2 * half, close));
  EXPECT_TRUE(Is(max(softmax(x)), 1.0 / kCount, close));
  const Tensor bias = watch(tensor(0.0));
  EXPECT_TRUE(Is(gradient((x + bias) * x, bias), 2 * half, close));
}

TEST(LongSums, SixteenBitFloatsAccumulateInF32) {
  for (DType dtype : {f16, bf16}) {
    SCOPED_TRACE(dtype);
    const Tensor x = ToTensor({{8192, 2}, Values(16'384, 1)}, dtype);
    EXPECT_TRUE(Matches(sum(x), dtype, {{}, {16'384}}));
    EXPECT_TRUE(Matches(sum(x, 0), dtype, {{2}, {8192, 8192}}));
    EXPECT_TRUE(Matches(matmul(transpose(x), x), dtype, {{2, 2}, Values(4, 8192)}));
    // The totals pass the largest f16.
    EXPECT_TRUE(Matches(mean(x * 64), dtype, {{}, {64}}));
    EXPECT_TRUE(Matches(l2_norm(x * 4), dtype, {{}, {512}}));
  }
}

TEST(LongSums, VarianceDoesNotCancel) {
  EXPECT_TRUE(Is(var(tensor({-1.0, 0.0, 1.0, 0.0}) + 1e6), 0.5));
}

}  // namespace
}  // namespace lull::test
