// The error function and the normal distribution.
#include <array>
#include <limits>
#include <numbers>

#include "kernels/ir/formulas.h"
#include "kernels/ir/transcendentals.h"
#include "kernels/ir/vector_math.h"

namespace lull::kernels {
namespace {

constexpr double kRootOfHalf = std::numbers::sqrt2 / 2;

// From here on, erfc underflows.
double EndOfTail(Vector x) { return For(x, 10.1, 27.3); }

// exp(x^2) erfc(x), from 0 to EndOfTail.
Vector ScaledErfc(Vector x) {
  const Vector t = 1 / MultiplyAdd(x, For(x, 0.4375, 0.25), 1);
  return t * Polynomial(x.lane == f32 ? t : t - 0.5,
                        {0.246784677, 0.247902668, 0.213226897, 0.226998323, -0.043203109,
                         0.326131453, -0.290867206, 0.0730264608},
                        {0.27399891525012277,    0.48827436454044104,    0.7732087022652478,
                         1.0817076626264475,     1.323406351510063,      1.3920874979233757,
                         1.2221042387041614,     0.843841706573905,      0.3911715555959784,
                         0.03596274883539631,    -0.11649333530317625,   -0.09052853245333042,
                         -0.0037246099062425157, 0.03863307951636692,    0.019247502558263296,
                         -0.011727214263364837,  -0.013958748737352223,  0.002841119655359747,
                         0.008335710236358766,   -0.0013437106391411399, -0.003892426058268617,
                         0.0016794493560026373});
}

// The same from 0 on, with the asymptotic series for the rest.
Vector ScaledErfcOfAny(Vector x) {
  const Vector inverse = 1 / x;
  const Vector series =
      Polynomial(0.5 * inverse * inverse, {1, -1, 3, -15, 105}, {1, -1, 3, -15, 105, -945, 10395});
  return Select(x < For(x, 9, 26), ScaledErfc(x), series * inverse * std::numbers::inv_sqrtpi);
}

// factor * exp(-scale x^2), for a power of two as the scale. The square's rounding would otherwise
// cost 2 x^2 ulp.
Vector TimesBell(Vector factor, Vector x, double scale) {
  const Vector size = AtMost(Abs(x), 2 * EndOfTail(x)), scaled = size * -scale;
  const Vector high = scaled * size, low = MultiplyAdd(scaled, size, Negate(high));
  return MultiplyAdd(factor, low, factor) * Exp(high);
}

// erfinv(x) / x, from w = -log(1 - x^2).
Vector ErfinvRatio(Vector w) {
  const Vector central = Polynomial(
      w - 2.5,
      {1.50140936, 0.246640279, -0.00417739288, -0.00125272639, 0.000218349386, -4.97241969e-06,
       -3.46398527e-06, 4.68131348e-07, 2.33359672e-08, -8.93192597e-09},
      {1.501409351110792,       0.2466402767441667,      -0.004177317724383496,
       -0.0012527079078074829,  0.00021825026434256318,  -4.996079611173956e-06,
       -3.416619591404169e-06,  4.787252381299726e-07,   1.341679559820944e-08,
       -1.086118607299662e-08,  9.073107389663029e-10,   1.196159853985287e-10,
       -3.110649163196451e-11,  9.08606053079741e-13,    5.368481716774611e-13,
       -7.551199522345375e-14,  -3.132281484589996e-15,  1.8184842927434184e-15,
       -1.0474938411750245e-16, -2.1255566343301617e-17, 2.6458717948420677e-18});
  const Vector root = Apply(Opcode::kSqrt, w), t = 1 / Apply(Opcode::kSqrt, root);
  Vector tail = Polynomial(
      t - For(w, 0.5, 0.578125),
      {0.959945945, -0.198189536, -0.117539591, 0.728879245, 1.19773388, 4.68712458, 65.0293489,
       432.697373, 167.39727, -14027.6496, -44173.579, 209936.783, 959914.348, -1387139.94,
       -7526301.63},
      {0.9441717894837418, -0.19840070615621166, 0.17330717426624975, 2.3050061560656783,
       11.106072421168772, 27.984796038344303,   -168.696747937232,   -1192.4896205975317,
       2857.5265924974515, 33139.08559970925,    -72785.35966526793,  -780540.0782906816,
       2403392.568928954,  14717153.168522554,   -73454945.16818723,  -173399720.775369,
       1713803093.815213,  -325228466.3200953,   -24370766985.047512, 43735455469.715866,
       86286710794.44545});
  if (w.lane == f64) {
    constexpr auto kFarTail = std::to_array<double>(
        {0.9858835810258081,      -0.12393313322097017, -0.3069440972452457,  0.07924944086400137,
         1.0036929022708543,      0.3710119849032452,   -0.8700188395157772,  -0.7643365169924085,
         -0.6059569308952661,     1.9592961888413285,   1.9705489473937738,   -10.52047887974116,
         -119.17569099740686,     2295.012053138591,    23468.046234342113,   -350719.9575516233,
         -3460570.7401709785,     37409868.1859741,     369176590.8721654,    -2748923318.694901,
         -28327147242.237537,     132402838925.43832,   1516003423892.1235,   -3604491784150.5054,
         -51004970975851.79,      52320547276179.734,   1042258044174408.5,   -337658241771890.75,
         -1.2032673979192882e+16, 335082437902428.3,    6.101136801202831e+16});
    tail = Select(w < 16, tail, Horner(t - 0.34375, kFarTail));
  }
  return Select(w < 5, central, Select(w == kInfinity, w, tail * root));
}

}  // namespace

Vector Erf(Vector x) {
  const Vector size = AtMost(Abs(x), For(x, 4, 6));  // From there on it rounds to 1.
  // erf(x) / x - 1, for x^2 in [0, 1].
  const Vector excess =
      Polynomial(size * size,
                 {0.128379166, -0.37612626, 0.112835944, -0.0268542115, 0.00518908724,
                  -0.00080168643, 7.87587487e-05},
                 {0.12837916709551256, -0.3761263890318347, 0.11283791670943219,
                  -0.026866170643026575, 0.005223977605729029, -0.000854832591965114,
                  0.0001205529346521502, -1.4924712509522804e-05, 1.6447154868122808e-06,
                  -1.6206608356867929e-07, 1.3712628814674872e-08, -7.783072047256754e-10});
  // log(1 - erf(x)), from 1 on.
  const Vector log_rest =
      Polynomial(size - 1,
                 {-1.84960556, -2.6389668, -0.843117774, -0.041503083, 0.00989529863,
                  -0.00182966562, 0.000186558871},
                 {-1.8496055099332491, -2.63896751423452, -0.8431072563723149, -0.0415610977744809,
                  0.010033822689143662, -0.0019778866222685963, 0.00023726157156504373,
                  2.6435870719657935e-05, -2.7447622121306182e-05, 9.988755571328744e-06,
                  -2.425792925821216e-06, 4.029564556009523e-07, -3.883058762994722e-08,
                  3.929410631332651e-10, 3.5870673085818433e-10, -2.927964410042645e-11});
  return Select(1 <= size, 1 - Exp(log_rest), MultiplyAdd(size, excess, size)) | SignBit(x);
}

Vector Erfc(Vector x) {
  const Vector tail = TimesBell(ScaledErfc(Abs(x)), x, 1);
  return Select(x < 0, 2 - tail, tail);
}

Vector Erfinv(Vector x) { return x * ErfinvRatio(Negate(Log((1 - x) * (1 + x)))); }

Vector Ndtr(Vector x) {
  const Vector tail = TimesBell(0.5 * ScaledErfc(Abs(x) * kRootOfHalf), x, 0.5);
  return Select(x < 0, tail, 1 - tail);
}

Vector Ndtri(Vector p) {
  return (p + p - 1) * ErfinvRatio(Negate(Log(4 * p * (1 - p)))) * std::numbers::sqrt2;
}

Vector LogNdtr(Vector x) {
  const Vector scaled = 0.5 * ScaledErfcOfAny(Abs(x) * kRootOfHalf);
  return Select(x < 0, MultiplyAdd(-0.5 * x, x, Log(scaled)),
                Log1p(Negate(TimesBell(scaled, x, 0.5))));
}

Vector LogNdtrSlope(Vector x) {
  const Vector scaled = 0.5 * ScaledErfcOfAny(Abs(x) * kRootOfHalf);
  const Vector bell = Select(x < 0, x.Constant(1), TimesBell(x.Constant(1), x, 0.5));
  return bell * (kRootOfHalf * std::numbers::inv_sqrtpi) /
         Select(x < 0, scaled, MultiplyAdd(Negate(scaled), bell, x.Constant(1)));
}

}  // namespace lull::kernels
