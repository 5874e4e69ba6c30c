// Exponentials, logarithms, and the functions that are built on them.
#include <cmath>
#include <limits>
#include <numbers>

#include "kernels/ir/dtype.h"
#include "kernels/ir/formulas.h"
#include "kernels/ir/transcendentals.h"
#include "kernels/ir/vector_math.h"

namespace lull::kernels {
namespace {

// ln 2 in two parts. The first has so few bits that its product with an exponent is exact.
double Ln2High(Vector x) { return For(x, 355.0 / 512, 0x1.62e42feep-1); }
double Ln2Low(Vector x) { return For(x, std::numbers::ln2 - 355.0 / 512, 0x1.a39ef35793c76p-33); }

int ExponentBias(Vector x) { return For(x, 127, 1023); }
// Beyond these, exp(x) is infinite or zero.
double Overflow(Vector x) { return For(x, 89.0, 710.0); }
double Underflow(Vector x) { return For(x, -104.0, -746.0); }
// Below this, x is its own expm1 and sinh.
double Negligible(Vector x) { return For(x, 0x1p-25, 0x1p-54); }

// The multiple of ln 2 that is nearest to x.
struct Octave {
  Vector n;
  Vector biased;  // An integer whose low bits hold the exponent field of 2^n.
};

Octave OctaveOf(Vector x) {
  const double rounder = Rounder(x) + ExponentBias(x);
  const Vector biased = MultiplyAdd(x, std::numbers::log2e, rounder);
  return {biased - rounder, biased.AsInteger()};
}

// (exp(r) - 1 - r) / r^2, for |r| <= ln(2) / 2. The f32 one is Taylor's series.
Vector ExpTail(Vector r) {
  return Polynomial(
      r, {1.0 / 2, 1.0 / 6, 1.0 / 24, 1.0 / 120, 1.0 / 720, 1.0 / 5040},
      {0.5, 0.16666666666666677, 0.04166666666666668, 0.00833333333332141, 0.0013888888888877416,
       0.0001984126988671541, 2.4801587340735525e-05, 2.7557243581092484e-06,
       2.7557259051452026e-07, 2.5109268356207943e-08, 2.091956469311264e-09});
}

// exp(x) = 2^n * (1 + excess)
struct ExpParts {
  Vector biased, excess;
};

ExpParts SplitExp(Vector x) {
  const auto [n, biased] = OctaveOf(x);
  const Vector r = MultiplyAdd(n, -Ln2Low(x), MultiplyAdd(n, -Ln2High(x), x));
  const Vector tail = ExpTail(r);
  return {biased, MultiplyAdd(r * r, tail, r)};
}

Vector PowerOfTwo(Vector biased) {
  const Vector power = biased.As(biased.lane == i32 ? f32 : f64);
  return (biased << MantissaBits(power)).As(power.lane);
}

// exp(-|x|), with Exp's bits. It cannot overflow, so one of its factors is a constant.
Vector Decay(Vector x) {
  constexpr int kLift = 64;
  const Vector negative = x | -0.0, vanishes = negative < Underflow(x);
  const auto [biased, excess] = SplitExp(ZeroWhere(vanishes, negative));
  const Vector lifted = PowerOfTwo(biased + kLift);
  return ZeroWhere(vanishes, MultiplyAdd(lifted, excess, lifted) * std::ldexp(1.0, -kLift));
}

// 2^n in two factors, which reach the denormals and the largest floats with one rounding.
struct Factors {
  Vector first, second;
};

Factors FactorsOf(Vector biased, int bias) {
  const Vector both = biased + bias;
  const Vector half = both >> 1;
  return {PowerOfTwo(half), PowerOfTwo(both - half)};
}

// A quarter of exp(|x|) - minus. Unlike the whole, it is finite wherever sinh and cosh are.
Vector QuarterOfExp(Vector x, double minus) {
  const auto [biased, excess] = SplitExp(AtMost(Abs(x), For(x, 89.5, 710.6)));
  const Vector scale = PowerOfTwo(biased - 2);
  return MultiplyAdd(scale, excess, minus == 0 ? scale : scale - minus / 4);
}

// x = 2^exponent * (1 + f), with 1 + f in [sqrt(1/2), sqrt(2)).
struct Mantissa {
  Vector exponent, f;
};

Mantissa MantissaOf(Vector x) {
  const int width = MantissaBits(x);
  const Vector denormal =
      x < For<double>(x, std::numeric_limits<float>::min(), std::numeric_limits<double>::min());
  const Vector bits =
      (x * Select(denormal, x.Constant(std::ldexp(1, width)), x.Constant(1))).AsInteger();
  const Vector shift = (bits - x.Constant(std::numbers::sqrt2 / 2).AsInteger()) >> width;
  const Vector exponent = x.lane == f32 ? Convert(shift, f32) : SmallToF64(shift);
  return {exponent - (denormal & width), (bits - (shift << width)).As(x.lane) - 1};
}

// log(1 + f) = 2 atanh(s), and 2 s = f - s f, which leaves the leading term f exact.
Vector LogOfMantissa(Vector f) {
  const Vector s = f / (f + 2);
  const Vector s2 = s * s;
  const Vector tail =
      Polynomial(s2, {2.0 / 3, 2.0 / 5, 2.0 / 7, 2.0 / 9},
                 {0.6666666666666737, 0.3999999999939863, 0.28571428745551214, 0.22222198273544116,
                  0.1818357906686337, 0.1531368752092411, 0.14799487338447104});
  return MultiplyAdd(s, s2 * tail - f, f);
}

Vector WithLogEdges(Vector x, Vector ordinary) {
  const Vector not_positive =
      Select(x == 0, x.Constant(-kInfinity), x.Constant(std::numeric_limits<double>::quiet_NaN()));
  return Select(x < kInfinity, Select(0 < x, ordinary, not_positive), x);
}

// A number with more bits than its type has. These need a fused multiply-add.
struct TwoParts {
  Vector high, low;
};

// Exact if a is the larger in size, or zero.
TwoParts SumOf(Vector a, Vector b) {
  const Vector high = a + b;
  return {high, b - (high - a)};
}

TwoParts ProductOf(Vector a, Vector b) {
  const Vector high = a * b;
  return {high, MultiplyAdd(a, b, Negate(high))};
}

// With a dozen more bits than Log, since a power multiplies its error by up to Overflow.
TwoParts PreciseLog(Vector x) {
  const auto [exponent, f] = MantissaOf(x);
  const Vector s = f / (f + 2);
  const auto [s2, s2_low] = ProductOf(s, s);
  const auto [s3, s3_low] = ProductOf(s2, s);
  const double two_thirds = For<double>(x, 2.0F / 3, 2.0 / 3);
  const auto [cubic, cubic_low] = ProductOf(s3, x.Constant(two_thirds));
  const auto [series, series_low] = SumOf(s + s, cubic);
  const auto [high, high_low] = SumOf(exponent * Ln2High(x), series);

  const Vector tail = Polynomial(
      s2, {0.400001585, 0.285465747, 0.234304324},
      {0.39999999999999974, 0.28571428571446694, 0.2222222221721108, 0.18181818905015118,
       0.15384554771347336, 0.13336390183866967, 0.11673471560320936, 0.1199934463524945});
  Vector low =
      MultiplyAdd(s2, tail, x.Constant(For(x, 2.0 / 3 - two_thirds, 0x1.5555555555555p-55)));
  low = MultiplyAdd(s3, low, MultiplyAdd(MultiplyAdd(s2_low, s, s3_low), two_thirds, cubic_low));
  // The division's remainder adds remainder / (1 + s) to 2 atanh(s).
  const Vector remainder = MultiplyAdd(Negate(s), f, f - (s + s));
  low = MultiplyAdd(remainder, Polynomial(s, {1, -1, 1}, {1, -1, 1, -1, 1}), low);
  return SumOf(high, MultiplyAdd(exponent, Ln2Low(x), low + series_low + high_low));
}

// Only its last sum rounds by as much as half an ulp, so a result that the type holds is exact.
Vector PreciseExp(TwoParts x) {
  const Vector vanishes = x.high < Underflow(x.high);
  const Vector high = ZeroWhere(vanishes, AtMost(x.high, Overflow(x.high)));
  // Beside a clamped high part, the low one may be anything. This drops a NaN.
  const Vector low = AtLeast(Apply(Opcode::kMin, x.low, high.Constant(0x1p-10)), -0x1p-10);
  const auto [n, biased] = OctaveOf(high);
  const auto [r, r_low] = SumOf(MultiplyAdd(n, -Ln2High(n), high), MultiplyAdd(n, -Ln2Low(n), low));
  const auto [linear, linear_low] = SumOf(r.Constant(1), r);
  const Vector rest = MultiplyAdd(r * r, ExpTail(r), MultiplyAdd(r_low, linear, linear_low));
  const auto [first, second] = FactorsOf(biased, ExponentBias(r));
  return ZeroWhere(vanishes, (linear + rest) * first * second);
}

// log(1 + growth), which for a large x is log(2 x). The growth may then have overflowed.
Vector LogOfGrowth(Vector x, Vector growth) {
  const Vector is_large = 0x1p28 < x;
  return Log1p(Select(is_large, x - 1, growth)) + (is_large & std::numbers::ln2);
}

}  // namespace

Vector Exp(Vector x) {
  // An underflow costs a hundred cycles, and masked scores are common, so skip it where it is sure.
  const Vector vanishes = x < Underflow(x);
  const auto [biased, excess] = SplitExp(ZeroWhere(vanishes, AtMost(x, Overflow(x))));
  const auto [first, second] = FactorsOf(biased, ExponentBias(x));
  return ZeroWhere(vanishes, MultiplyAdd(first, excess, first) * second);
}

Vector Expm1(Vector x) {
  const auto [biased, excess] = SplitExp(AtLeast(AtMost(x, Overflow(x)), For(x, -18, -40)));
  // Half of the result, since 2^n may overflow where the result does not.
  const Vector scale = PowerOfTwo(biased - 1);
  const Vector half = MultiplyAdd(scale, excess, scale - 0.5);
  return Select(Abs(x) < Negligible(x), x, half + half);
}

Vector Log(Vector x) {
  const auto [exponent, f] = MantissaOf(x);
  return WithLogEdges(
      x, MultiplyAdd(exponent, Ln2High(x), MultiplyAdd(exponent, Ln2Low(x), LogOfMantissa(f))));
}

Vector Log2(Vector x) {
  const auto [exponent, f] = MantissaOf(x);
  return WithLogEdges(x, MultiplyAdd(LogOfMantissa(f), std::numbers::log2e, exponent));
}

// In two parts, so that a power of ten gives its exponent exactly.
Vector Log10(Vector x) {
  const auto [log, log_low] = PreciseLog(x);
  const double high = For<double>(x, std::numbers::log10e_v<float>, std::numbers::log10e);
  const Vector low =
      MultiplyAdd(log_low, high, log * For(x, -1.0103050052231683e-08, 1.098319650216765e-17));
  return WithLogEdges(x, MultiplyAdd(log, high, low));
}

Vector Exp2(Vector x) {
  const Vector clamped = AtLeast(AtMost(x, For(x, 129, 1025)), For(x, -151, -1076));
  const double rounder = Rounder(x) + ExponentBias(x);
  const Vector biased = clamped + rounder;
  const Vector r = (clamped - (biased - rounder)) * std::numbers::ln2;
  const auto [first, second] = FactorsOf(biased.AsInteger(), ExponentBias(x));
  return MultiplyAdd(first, MultiplyAdd(r * r, ExpTail(r), r), first) * second;
}

Vector Log1p(Vector x) {
  const Vector u = x + 1;
  // The first-order effect of what that sum rounded away; NaN where u is 0 or infinite.
  const Vector correction = (x - (u - 1)) / u;
  return Select(u == 1, x, Log(u) + ZeroWhere(correction != correction, correction));
}

Vector Pow(Vector a, Vector b) {
  if (!IsFloat(a.lane)) return Call(Function::kPow, a, b);
  const auto [log, log_low] = PreciseLog(Abs(a));
  const auto [product, product_low] = ProductOf(b, log);
  const Vector of_zero = ZeroWhere(0 < b, Select(b < 0, a.Constant(kInfinity), a.Constant(1)));
  const Vector size =
      Select(a == 0, of_zero, PreciseExp({product, MultiplyAdd(b, log_low, product_low)}));
  const Vector is_whole = Apply(Opcode::kRound, b) == b;
  const Vector is_odd = is_whole & (Apply(Opcode::kRound, b * 0.5) != b * 0.5);
  const Vector power = size | (is_odd & SignBit(a)) |
                       (ZeroWhere(is_whole, a < 0) & std::numeric_limits<double>::quiet_NaN());
  return Call(Function::kPow, a, b, (Abs(a) < kInfinity) & (Abs(b) < kInfinity), power);
}

Vector Sinh(Vector x) {
  // With e = expm1(|x|), it is (e + e / (e + 1)) / 2.
  const Vector quarter = QuarterOfExp(x, 1);
  const Vector size = MultiplyAdd(quarter, 2, quarter / MultiplyAdd(quarter, 2, 0.5));
  return Select(Abs(x) < Negligible(x), x, size | SignBit(x));
}

Vector Cosh(Vector x) {
  const Vector quarter = QuarterOfExp(x, 0);
  return MultiplyAdd(quarter, 2, 0.125 / quarter);
}

Vector Tanh(Vector x) {
  // tanh |x| = expm1(2 |x|) / (expm1(2 |x|) + 2), which rounds to 1 from this limit on.
  const Vector size = AtMost(Abs(x), For(x, 10, 20));
  const auto [biased, excess] = SplitExp(size + size);
  const Vector scale = PowerOfTwo(biased);
  const Vector grown = MultiplyAdd(scale, excess, scale - 1);
  return (grown / (grown + 2)) | SignBit(x);
}

Vector Asinh(Vector x) {
  const Vector size = Abs(x), square = size * size;
  return LogOfGrowth(size, size + square / (1 + Apply(Opcode::kSqrt, 1 + square))) | SignBit(x);
}

Vector Acosh(Vector x) {
  const Vector excess = x - 1;
  return LogOfGrowth(x, excess + Apply(Opcode::kSqrt, excess * (x + 1))) |
         ((x < 1) & std::numeric_limits<double>::quiet_NaN());
}

Vector Atanh(Vector x) {
  const Vector size = Abs(x);
  return (0.5 * Log1p((size + size) / (1 - size))) | SignBit(x) |
         ((1 < size) & std::numeric_limits<double>::quiet_NaN());
}

Vector Hypot(Vector a, Vector b) {
  // A power of two that keeps the squares in range.
  const double limit = For(a, 0x1p50, 0x1p500), step = For(a, 0x1p90, 0x1p600);
  const Vector larger = Apply(Opcode::kMax, Abs(a), Abs(b));
  const auto pick = [&](double if_large) {
    return Select(limit < larger, a.Constant(if_large),
                  Select(larger < 1 / limit, a.Constant(1 / if_large), a.Constant(1)));
  };
  const Vector scale = pick(1 / step), x = a * scale, y = b * scale;
  const Vector size = Apply(Opcode::kSqrt, MultiplyAdd(x, x, y * y)) * pick(step);
  return Select((Abs(a) == kInfinity) | (Abs(b) == kInfinity), a.Constant(kInfinity), size);
}

Vector Sigmoid(Vector x) {
  const Vector decayed = Decay(x);
  return Select(x < 0, decayed, x.Constant(1)) / (decayed + 1);
}

Vector SigmoidSlope(Vector x) {
  const Vector decayed = Decay(x);
  const Vector total = decayed + 1;
  return decayed / (total * total);
}

}  // namespace lull::kernels
