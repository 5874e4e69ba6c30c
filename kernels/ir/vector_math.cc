#include "kernels/ir/vector_math.h"

#include <initializer_list>
#include <limits>
#include <numbers>
#include <ranges>

#include "kernels/ir/dtype.h"

namespace lull::kernels {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr int kMantissaBits = 23;
// ln 2 in two parts. The first has so few bits that its product with an exponent is exact.
constexpr double kLn2High = 355.0 / 512;
constexpr double kLn2Low = std::numbers::ln2 - kLn2High;

// These two pass a NaN through.
Vector AtMost(Vector x, double high) { return Apply(Opcode::kMin, x.Constant(high), x); }
Vector AtLeast(Vector x, double low) { return Apply(Opcode::kMax, x.Constant(low), x); }

Vector MultiplyAdd(Vector a, double b, Vector c) { return MultiplyAdd(a, a.Constant(b), c); }

// Coefficients from the constant term up.
Vector Polynomial(Vector x, std::initializer_list<double> coefficients) {
  Vector sum = x.Constant(*std::rbegin(coefficients));
  for (const double coefficient : coefficients | std::views::reverse | std::views::drop(1)) {
    sum = MultiplyAdd(sum, x, x.Constant(coefficient));
  }
  return sum;
}

// exp(x) = 2^n * (1 + excess)
struct ExpParts {
  Vector biased;  // Its low nine bits hold n + 127, the exponent field of 2^n.
  Vector excess;
};

ExpParts SplitExp(Vector x) {
  // Past 2^23 floats are integers, so adding this rounds, and leaves the result in the low bits.
  constexpr double kRounder = 0x1.8p23 + 127;
  const Vector biased = MultiplyAdd(x, std::numbers::log2e, x.Constant(kRounder));
  const Vector n = biased - kRounder;
  const Vector r = MultiplyAdd(n, -kLn2Low, MultiplyAdd(n, -kLn2High, x));
  // Taylor's series: with |r| <= ln(2) / 2, the first term left out is a quarter of an ulp.
  const Vector tail = Polynomial(r, {1.0 / 2, 1.0 / 6, 1.0 / 24, 1.0 / 120, 1.0 / 720, 1.0 / 5040});
  return {biased.As(i32), MultiplyAdd(r * r, tail, r)};
}

Vector PowerOfTwo(Vector biased) { return (biased << kMantissaBits).As(f32); }

// x = 2^exponent * m, with m in [sqrt(1/2), sqrt(2)).
struct LogParts {
  Vector exponent, log_m;
};

LogParts SplitLog(Vector x) {
  const Vector denormal = x < std::numeric_limits<float>::min();
  const Vector bits = (x * Select(denormal, x.Constant(0x1p23), x.Constant(1))).As(i32);
  const Vector shift = (bits - x.Constant(std::numbers::sqrt2 / 2).As(i32)) >> kMantissaBits;
  const Vector f = (bits - (shift << kMantissaBits)).As(f32) - 1;
  // log(1 + f) = 2 atanh(s), and 2 s = f - s f, which leaves the leading term f exact.
  const Vector s = f / (f + 2);
  const Vector s2 = s * s;
  const Vector tail = Polynomial(s2, {2.0 / 3, 2.0 / 5, 2.0 / 7, 2.0 / 9});
  return {Convert(shift, f32) - (denormal & kMantissaBits), MultiplyAdd(s, s2 * tail - f, f)};
}

// RoundedToOdd of kernels/ir/dtype.h, for f64 lanes.
Vector RoundedToOdd(Vector x) {
  const Vector nearest = Convert(x, f32);
  const Vector back = Convert(nearest, f64);
  const Vector toward_zero = nearest.As(i32) + ToBoolean(Abs(x) < Abs(back));
  return (toward_zero | (ToBoolean(x != back) & 1)).As(f32);
}

Vector WithLogEdges(Vector x, Vector ordinary) {
  const Vector not_positive = Select(x == 0, x.Constant(-kInfinity), x.Bits(0x7fc00000));
  return Select(x < kInfinity, Select(0 < x, ordinary, not_positive), x);
}

}  // namespace

Vector Load(VectorCode& code, DType dtype, int operand) {
  const Vector value = Append(code, {.opcode = Opcode::kLoad,
                                     .lane = LaneOf(dtype),
                                     .memory = dtype,
                                     .immediate = static_cast<uint64_t>(operand)});
  return dtype == boolean ? 0 - value : value;
}

void Store(Vector value, DType dtype, int operand) {
  if (dtype == boolean) value = value & 1;
  Apply(Opcode::kStore, value, operand);
  value.code->back().memory = dtype;
}

Vector RoundTo(Vector value, DType dtype) {
  if (dtype == u8) return value & 255;
  if (dtype == i8) return value << 24 >> 24;
  if (dtype == f16) return Apply(Opcode::kRoundToF16, value);
  if (dtype == bf16) {
    // To even. A NaN keeps a bit of its own, or it could turn into an infinity.
    const Vector bits = value.As(i32);
    const Vector rounded = bits + 0x7fff + (bits >> 16 & 1);
    return (Select(value != value, bits | 0x400000, rounded) & -0x10000).As(f32);
  }
  return value;
}

Vector Cast(Vector value, DType from, DType to) {
  if (to == boolean) return ToBoolean(value != 0);
  if (from == boolean) value = value & 1;
  // An integer that f32 would round is infinite in f16 either way.
  const bool rounds_twice =
      from == f64 ? SizeOf(to) == 2 : to == bf16 && (from == i32 || from == i64);
  if (rounds_twice) value = RoundedToOdd(Convert(value, f64));
  return RoundTo(Convert(value, LaneOf(to)), to);
}

Vector ToBoolean(Vector mask) { return Convert(mask.AsInteger(), i32); }

Vector Negate(Vector x) { return IsFloat(x.lane) ? x ^ -0.0 : 0 - x; }

Vector Abs(Vector x) {
  return IsFloat(x.lane) ? ZeroWhere(x.Constant(-0.0), x) : Apply(Opcode::kMax, x, 0 - x);
}

Vector Maximum(Vector a, Vector b) {
  const Vector larger = Apply(Opcode::kMax, b, a);
  return IsFloat(a.lane) ? Select(b != b, b, larger) : larger;
}

Vector Minimum(Vector a, Vector b) {
  const Vector smaller = Apply(Opcode::kMin, b, a);
  return IsFloat(a.lane) ? Select(b != b, b, smaller) : smaller;
}

Vector Exp(Vector x) {
  if (x.lane != f32) return Call(Function::kExp, x);
  // An underflow costs a hundred cycles, and masked scores are common, so skip it where it is sure.
  const Vector vanishes = x < -104;
  const auto [biased, excess] = SplitExp(ZeroWhere(vanishes, AtMost(x, 89)));
  // 2^n in two factors, which reach the denormals and the largest floats with one rounding.
  const Vector both = biased + 127;
  const Vector half = both >> 1;
  const Vector first = PowerOfTwo(half);
  return ZeroWhere(vanishes, MultiplyAdd(first, excess, first) * PowerOfTwo(both - half));
}

Vector Expm1(Vector x) {
  if (x.lane != f32) return Call(Function::kExpm1, x);
  const auto [biased, excess] = SplitExp(AtLeast(AtMost(x, 89), -18));
  // Half of the result, since 2^n may overflow where the result does not.
  const Vector scale = PowerOfTwo(biased - 1);
  const Vector half = MultiplyAdd(scale, excess, scale - 0.5);
  return Select(Abs(x) < 0x1p-25, x, half + half);
}

Vector Log(Vector x) {
  if (x.lane != f32) return Call(Function::kLog, x);
  const auto [exponent, log_m] = SplitLog(x);
  return WithLogEdges(x, MultiplyAdd(exponent, kLn2High, MultiplyAdd(exponent, kLn2Low, log_m)));
}

Vector Log2(Vector x) {
  if (x.lane != f32) return Call(Function::kLog2, x);
  const auto [exponent, log_m] = SplitLog(x);
  return WithLogEdges(x, MultiplyAdd(log_m, std::numbers::log2e, exponent));
}

Vector Log1p(Vector x) {
  if (x.lane != f32) return Call(Function::kLog1p, x);
  const Vector u = x + 1;
  // The first-order effect of what that sum rounded away; NaN where u is 0 or infinite.
  const Vector correction = (x - (u - 1)) / u;
  return Select(u == 1, x, Log(u) + ZeroWhere(correction != correction, correction));
}

Vector Tanh(Vector x) {
  if (x.lane != f32) return Call(Function::kTanh, x);
  // tanh |x| = expm1(2 |x|) / (expm1(2 |x|) + 2), which rounds to 1 from 10 on.
  const Vector size = AtMost(Abs(x), 10);
  const auto [biased, excess] = SplitExp(size + size);
  const Vector scale = PowerOfTwo(biased);
  const Vector grown = MultiplyAdd(scale, excess, scale - 1);
  return (grown / (grown + 2)) | (x & -0.0);
}

Vector Erf(Vector x) {
  if (x.lane != f32) return Call(Function::kErf, x);
  const Vector size = AtMost(Abs(x), 4);  // From there on it rounds to 1.
  // Interpolates erf(x) / x - 1 at the Chebyshev points of x^2 in [0, 1].
  const Vector excess =
      Polynomial(size * size, {0.128379166, -0.37612626, 0.112835944, -0.0268542115, 0.00518908724,
                               -0.00080168643, 7.87587487e-05});
  // A least-squares fit of log(1 - erf(x)) over [1, 4], weighted by its effect on the result.
  const Vector log_rest = Polynomial(size - 1, {-1.84960556, -2.6389668, -0.843117774, -0.041503083,
                                                0.00989529863, -0.00182966562, 0.000186558871});
  return Select(1 <= size, 1 - Exp(log_rest), MultiplyAdd(size, excess, size)) | (x & -0.0);
}

Vector Erfc(Vector x) {
  if (x.lane != f32) return Call(Function::kErfc, x);
  const Vector t = 1 / MultiplyAdd(Abs(x), 0.4375, x.Constant(1));
  // Interpolates exp(x^2) erfc(x) / t at the Chebyshev points of t for x in [0, 10.1].
  const Vector scaled = Polynomial(t, {0.246784677, 0.247902668, 0.213226897, 0.226998323,
                                       -0.043203109, 0.326131453, -0.290867206, 0.0730264608});
  const Vector tail = scaled * t * Exp(Negate(x * x));
  return Select(x < 0, 2 - tail, tail);
}

Vector SigmoidSlope(Vector x) {
  const Vector decayed = Exp(x | -0.0);
  const Vector total = decayed + 1;
  return decayed / (total * total);
}

Vector Sigmoid(Vector x) {
  const Vector decayed = Exp(x | -0.0);
  return Select(x < 0, decayed, x.Constant(1)) / (decayed + 1);
}

}  // namespace lull::kernels
