// The logarithm of the gamma function, and its derivatives. Each steps a small argument to where a
// polynomial holds, takes the asymptotic series for a large one, and reflects a negative one.
#include <array>
#include <cmath>
#include <limits>
#include <numbers>
#include <vector>

#include "kernels/ir/formulas.h"
#include "kernels/ir/transcendentals.h"
#include "kernels/ir/vector_math.h"

namespace lull::kernels {
namespace {

using std::numbers::pi;

// The Bernoulli numbers 2, 4 and so on.
constexpr std::array kBernoulli = {1.0 / 6,       -1.0 / 30, 1.0 / 42,      -1.0 / 30,    5.0 / 66,
                                   -691.0 / 2730, 7.0 / 6,   -3617.0 / 510, 43867.0 / 798};

int StartOfSeries(Vector x) { return For(x, 5, 9); }

// The sum of B(2 k) weight(2 k) inverse^(2 k - 2), from k = 1.
Vector BernoulliSeries(Vector inverse, const auto& weight) {
  std::vector<double> terms(For(inverse, 4, 9));
  for (size_t k = 0; k < terms.size(); ++k) terms[k] = kBernoulli[k] * weight(2.0 * (k + 1.0));
  return Horner(inverse * inverse, terms);
}

// The distance from the nearest integer, with its sign.
Vector Fraction(Vector x) { return x - Apply(Opcode::kRound, x); }

// cot(pi x). The cosine is the sine of the complement, and so exactly 0 between two poles.
Vector CotOfTurns(Vector x) {
  const Vector r = Fraction(x);
  return Sin(pi * (0.5 - Abs(r))) / Sin(pi * r);
}

Vector LgammaOfPositive(Vector x) {
  const Vector is_large = StartOfSeries(x) - 0.5 <= x;
  const Vector nearest = Apply(Opcode::kRound, x), f = x - nearest;
  // The ratio of the gamma function to that at 2 + f, or else its inverse.
  Vector ratio = Select(nearest == 0, x * (x + 1), Select(nearest == 1, x, x.Constant(1)));
  for (int k = 2; k + 1 < StartOfSeries(x); ++k)
    ratio = Select(k < nearest, ratio * (f + k), ratio);
  const Vector log = Log(Select(is_large, x, ratio));
  const Vector small = MultiplyAdd(
      f,
      Polynomial(f,
                 {0.422784343, 0.32246703, -0.0673532657, 0.0205812394, -0.00736642185,
                  0.00288196556, -0.00131256238, 0.000563159199},
                 {0.42278433509846713, 0.3224670334241132, -0.06735230105319563,
                  0.02058080842778338, -0.007385551028935545, 0.002890510330865901,
                  -0.0011927539009983087, 0.0005096695196526673, -0.00022315497746292723,
                  9.945761692157133e-05, -4.4923727564247656e-05, 2.050601970174762e-05,
                  -9.45628851510172e-06, 4.3828545383846665e-06, -1.9743106888421067e-06,
                  9.242852225162277e-07, -5.811277768921246e-07, 2.7475390051909663e-07}),
      Select(nearest < 2, Negate(log), log));
  const Vector inverse = 1 / x;
  const Vector series = BernoulliSeries(inverse, [](double k) { return 1 / (k * (k - 1)); });
  const Vector rest = MultiplyAdd(inverse, series, x.Constant((std::log(2 * pi) - 1) / 2));
  return Select(is_large, MultiplyAdd(x - 0.5, log - 1, rest), small);
}

Vector DigammaOfPositive(Vector x) {
  // In [1, 2], its root is a factor.
  const Vector whole = Apply(Opcode::kFloor, x), y = x - whole + 1;
  const Vector from_root = y - For(x, 0x1.762d86p0, 1.4616321449683622) -
                           For(x, 1.2438149938918909e-08, 9.549995429965697e-17);
  const Vector base =
      from_root *
      Polynomial(
          y - 1.5,
          {1.42658382, 0.315614743, -0.0628141798, 0.0179352894, -0.00591220262, 0.00210175543,
           -0.000841531899, 0.00032086272},
          {1.4265838140477494, 0.31561474410964213, -0.06281369492029978, 0.017935099659918786,
           -0.005921836372897031, 0.0021055245446859176, -0.0007808824168024009,
           0.0002971386992203237, -0.00011492336176934886, 4.4925108689132856e-05,
           -1.7694365857968033e-05, 7.000115165772718e-06, -2.745020735209861e-06,
           1.092012498099367e-06, -5.1758163215571e-07, 2.0651639995273118e-07}) /
      y;
  // The sum of 1 / (y + k) over the steps, as one fraction.
  Vector above = (whole == 0) & -1.0, below = Select(whole == 0, x, x.Constant(1));
  for (int k = 0; k + 2 < StartOfSeries(x); ++k) {
    const Vector steps = k + 1 < whole;
    above = Select(steps, MultiplyAdd(above, y + k, below), above);
    below = Select(steps, below * (y + k), below);
  }
  const Vector inverse = 1 / x;
  const Vector series = BernoulliSeries(inverse, [](double k) { return 1 / k; });
  return Select(StartOfSeries(x) <= x,
                Log(x) - inverse * MultiplyAdd(inverse, series, x.Constant(0.5)),
                base + above / below);
}

Vector PowerOf(Vector x, int exponent) {
  if (exponent == 1) return x;
  const Vector half = PowerOf(x, exponent / 2);
  return exponent % 2 == 0 ? half * half : half * half * x;
}

// The sum of (x + k)^-s over k from 0, by Euler and Maclaurin.
Vector HurwitzZeta(int s, Vector x) {
  const int steps = StartOfSeries(x) + s;
  const Vector inverse = 1 / (x + steps);
  const Vector series = BernoulliSeries(inverse, [s](double k) {
    return std::tgamma(s + k - 1) / std::tgamma(s) / std::tgamma(k + 1);
  });
  Vector sum =
      PowerOf(inverse, s - 1) * MultiplyAdd(inverse, MultiplyAdd(inverse, series, x.Constant(0.5)),
                                            x.Constant(1.0 / (s - 1)));
  for (int k = steps - 1; k >= 0; --k) sum = sum + PowerOf(1 / (x + k), s);
  return sum;
}

// The sum of (x + k)^-s over all integers k, which is a polynomial in cot(pi x).
Vector PeriodicZeta(int s, Vector x) {
  std::vector<double> terms = {0, pi};
  for (int power = 1; power < s; ++power) {
    std::vector<double> next(terms.size() + 1);
    for (int i = 1; i < std::ssize(terms); ++i) {
      for (const int place : {i - 1, i + 1}) next[place] += pi * i * terms[i] / power;
    }
    terms = std::move(next);
  }
  return Horner(CotOfTurns(x), terms);
}

}  // namespace

Vector Lgamma(Vector x) {
  const Vector size = Abs(x), own = LgammaOfPositive(size);
  const Vector reflected = Negate(Log(size * Abs(Sin(pi * Fraction(x))) * (1 / pi))) - own;
  // Near 0 the reflection changes nothing, and its product would underflow.
  const Vector is_pole = (size == kInfinity) | ((x < 0) & (Fraction(x) == 0));
  return Select(is_pole, x.Constant(kInfinity),
                Select(x < For(x, -0x1p-25, -0x1p-54), reflected, own));
}

Vector Polygamma(int order, Vector x) {
  const Vector reflects = x < 0, positive = Select(reflects, 1 - x, x);
  const Vector is_pole = reflects & (Fraction(x) == 0);
  const Vector nan = x.Constant(std::numeric_limits<double>::quiet_NaN());
  if (order == 0)
    return Select(is_pole, nan, DigammaOfPositive(positive) - (reflects & PeriodicZeta(1, x)));
  const bool is_odd = order % 2 == 1;
  const Vector own = HurwitzZeta(order + 1, positive);
  const Vector sum =
      Select(reflects, PeriodicZeta(order + 1, x) + (is_odd ? Negate(own) : own), own);
  return Select(is_pole, is_odd ? x.Constant(kInfinity) : nan,
                sum * (std::tgamma(order + 1) * (is_odd ? 1 : -1)));
}

}  // namespace lull::kernels
