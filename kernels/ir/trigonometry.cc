// The circular functions and their inverses.
#include <array>

#include "kernels/ir/formulas.h"
#include "kernels/ir/transcendentals.h"
#include "kernels/ir/vector_math.h"

namespace lull::kernels {
namespace {

// pi / 2 as a sum of three floats.
std::array<double, 3> HalfPi(Vector x) {
  return For<std::array<double, 3>>(
      x, {0x1.921fb6p+0, -0x1.777a5cp-25, -0x1.ee59dap-50},
      {0x1.921fb54442d18p+0, 0x1.1a62633145c07p-54, -0x1.f1976b7ed8fbcp-110});
}

// So many right angles, minus x.
Vector RightAnglesMinus(double count, Vector x) {
  return count * HalfPi(x)[0] - (x - count * HalfPi(x)[1]);
}

// x + x^3 * tail
Vector OddSeries(Vector x, Vector x2, Vector tail) { return MultiplyAdd(x * x2, tail, x); }

// |x| = quadrant * pi / 2 + r, with |r| a little over pi / 4 at most.
struct Reduced {
  Vector quadrant;  // An integer, in its low bits.
  Vector r, r2;
  Vector holds;  // Far larger angles need more digits of pi.
};

Reduced Reduce(Vector x) {
  constexpr double kTwoOverPi = 0x1.45f306dc9c883p-1;
  Vector r = Abs(x);
  const Vector is_huge = For(x, 0x1p20, 0x1p45) <= r;
  const Vector rounded = MultiplyAdd(r, kTwoOverPi, Rounder(x));
  const Vector n = rounded - Rounder(x);
  for (const double part : HalfPi(x)) r = MultiplyAdd(n, -part, r);
  return {rounded.AsInteger(), r, r * r, (is_huge.AsInteger() ^ -1).As(x.lane)};
}

Vector IsEven(Vector quadrant) { return (quadrant & 1) == 0; }

Vector SignOfSine(Vector quadrant, DType lane) {
  return SignBit((quadrant << (lane == f32 ? 30 : 62)).As(lane));
}

// asin |x| is `angle` up to a half, and from there on pi / 2 - 2 * angle.
struct Arcsine {
  Vector is_large, angle;
};

Arcsine ArcsineOf(Vector x) {
  const Vector size = Abs(x);
  const Vector is_large = 0.5 < size;
  const Vector s2 = Select(is_large, MultiplyAdd(size, -0.5, 0.5), size * size);
  const Vector s = Select(is_large, Apply(Opcode::kSqrt, s2), size);
  return {is_large,
          OddSeries(
              s, s2,
              Polynomial(s2, {0.166667536, 0.0749527663, 0.0454714522, 0.0241787955, 0.0421625003},
                         {0.16666666666665406, 0.07500000000335101, 0.04464285683105815,
                          0.03038195899692208, 0.0223717618113127, 0.01735964424884176,
                          0.013885856581683516, 0.01216504090053214, 0.006546235643823274,
                          0.019478022070293, -0.016145358394133603, 0.03185833708891584}))};
}

// The angle of a point in the first quadrant.
Vector AngleOf(Vector rise, Vector run) {
  const Vector is_steep = run < rise;
  // Two zeros or two infinities have a slope too.
  const Vector t = Select(rise == run, (0 < rise) & 1,
                          Select(is_steep, run, rise) / Select(is_steep, rise, run));
  const Vector t2 = t * t;
  const Vector angle =
      OddSeries(t, t2,
                Polynomial(t2,
                           {-0.333331436, 0.19993566, -0.142093986, 0.106595658, -0.0753864646,
                            0.0430533662, -0.0162714031, 0.00289678201},
                           {-0.3333333333333305,    0.19999999999948692,    -0.14285714282430603,
                            0.11111111003070195,    -0.09090906936789253,   0.07692279100140803,
                            -0.06666398235336478,   0.05880494215121533,    -0.05253372740204917,
                            0.047218377827638054,   -0.042179326019381215,  0.036616927426597876,
                            -0.029864802868332926,  0.02193745271999353,    -0.013856385748353765,
                            0.007165514589975707,   -0.0028690958167492484, 0.00082577409857579,
                            -0.0001509669088532969, 1.3106194468563715e-05}));
  return Select(is_steep, RightAnglesMinus(1, angle), angle);
}

}  // namespace

std::pair<Vector, Vector> SinAndCos(Vector x) {
  const auto [quadrant, r, r2, holds] = Reduce(x);
  const Vector sine = OddSeries(
      r, r2,
      Polynomial(r2, {-0.166666493, 0.00833184924, -0.000194754059},
                 {-0.1666666666666663, 0.008333333333321785, -0.00019841269829279132,
                  2.7557313500893515e-06, -2.505072714881444e-08, 1.5894945347135946e-10}));
  const Vector cosine =
      Polynomial(r2, {1, -0.5, 0.0416666381, -0.00138869556, 2.43929589e-05},
                 {1, -0.5, 0.04166666666666659, -0.0013888888888872282, 2.48015872883874e-05,
                  -2.7557314046868597e-07, 2.0875682772885733e-09, -1.1357588437519386e-11});
  const Vector is_even = IsEven(quadrant);
  const Vector sin = Select(is_even, sine, cosine) ^ SignOfSine(quadrant, x.lane) ^ SignBit(x);
  const Vector cos = Select(is_even, cosine, sine) ^ SignOfSine(quadrant + 1, x.lane);
  return {Call(Function::kSin, x, x, holds, sin), Call(Function::kCos, x, x, holds, cos)};
}

Vector Sin(Vector x) { return SinAndCos(x).first; }
Vector Cos(Vector x) { return SinAndCos(x).second; }

Vector Tan(Vector x) {
  const auto [quadrant, r, r2, holds] = Reduce(x);
  const Vector t =
      OddSeries(r, r2,
                Polynomial(r2,
                           {0.33333379, 0.133317173, 0.0541618615, 0.0207787286, 0.0120877391,
                            -0.00143573503, 0.00510023767},
                           {0.33333333333332604, 0.1333333333343687, 0.05396825391651581,
                            0.021869489844023194, 0.008863215945519951, 0.0035923174343392024,
                            0.0014545892252158129, 0.0005957619999663351, 0.00022035617735134263,
                            0.00014063655132118939, -3.210937577405405e-05, 9.465338791331264e-05,
                            -4.765537973013724e-05, 2.1525166394238796e-05}));
  return Call(Function::kTan, x, x, holds, Select(IsEven(quadrant), t, -1 / t) ^ SignBit(x));
}

Vector Asin(Vector x) {
  const auto [is_large, angle] = ArcsineOf(x);
  return Select(is_large, RightAnglesMinus(1, angle + angle), angle) ^ SignBit(x);
}

Vector Acos(Vector x) {
  const auto [is_large, angle] = ArcsineOf(x);
  const Vector twice = angle + angle;
  return Select(is_large, Select(x < 0, RightAnglesMinus(2, twice), twice),
                RightAnglesMinus(1, angle ^ SignBit(x)));
}

Vector Atan(Vector x) { return AngleOf(Abs(x), x.Constant(1)) | SignBit(x); }

Vector Atan2(Vector y, Vector x) {
  const Vector angle = AngleOf(Abs(y), Abs(x));
  return Select(x.AsInteger() < 0, RightAnglesMinus(2, angle), angle) | SignBit(y);
}

}  // namespace lull::kernels
