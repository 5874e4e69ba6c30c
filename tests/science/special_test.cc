// Against the C library in long double, and against values from mpmath at 50 digits.
#include <cmath>
#include <numbers>

#include "tests/testing/op_tables.h"
#include "tests/testing/testing.h"
#include "tests/testing/ulp.h"

namespace lull::test {
namespace {

Real Ndtr(Real x) { return std::erfc(-x / std::numbers::sqrt2_v<Real>) / 2; }

// By Newton's method on a logarithm, from the op's own result.
Real Root(Real (*f)(Real), Real slope, Real target, Real x) {
  return x - (std::log(f(x)) - std::log(target)) * f(x) / slope;
}

// The worst error in ulp, for x from low to high, or for their powers of 10. `exact` sees the
// result too.
Real Worst(Tensor (*op)(Input), DType dtype, const Tensor& x,
           const std::function<Real(Real, Real)>& exact) {
  const Values given = Read(x.to(dtype)).data, got = Read(op(x.to(dtype))).data;
  Real worst = 0;
  for (size_t i = 0; i < got.size(); ++i)
    worst = std::max(worst, UlpError(got[i], exact(given[i], got[i]), dtype));
  return worst;
}
Tensor Even(double low, double high) { return linspace(low, high, 9973, f64); }
Tensor Powers(double low, double high) { return pow(10, Even(low, high)); }

TEST(Special, AreAccurateIntoTheTails) {
  // Without a fused multiply-add, a square's rounding shows in a bell's tail.
  const char* const isa = std::getenv("LULL_ISA");
  const bool fuses = isa == nullptr || std::string_view(isa) != "baseline";
  for (const DType dtype : {f32, f64}) {
    SCOPED_TRACE(Describe(dtype));
    const double end = !fuses ? 2 : dtype == f32 ? 9 : 26, least = dtype == f32 ? -37 : -307;
    EXPECT_LE(Worst(erfc, dtype, Even(-6, end), [](Real x, Real) { return std::erfc(x); }), 8);
    EXPECT_LE(Worst(ndtr, dtype, Even(-1.4 * end, 9), [](Real x, Real) { return Ndtr(x); }), 8);
    EXPECT_LE(Worst(log_ndtr, dtype, Even(-140, 1.4 * end),
                    [](Real x, Real) { return x < 0 ? std::log(Ndtr(x)) : std::log1p(-Ndtr(-x)); }),
              8);
    EXPECT_LE(Worst(lgamma, dtype, concat({Even(0.001, 20), Powers(least, -least - 3)}),
                    [](Real x, Real) { return std::lgamma(x); }),
              8);
    EXPECT_LE(Worst(ndtri, dtype, Powers(least, -0.35),
                    [](Real p, Real y) {
                      return Root(Ndtr,
                                  std::exp(-y * y / 2) / std::sqrt(2 * std::numbers::pi_v<Real>), p,
                                  y);
                    }),
              8);
    EXPECT_LE(Worst(erfinv, dtype, 1 - Powers(dtype == f32 ? -7 : -15, -0.05),
                    [](Real x, Real y) {
                      return Root([](Real t) { return std::erfc(t); },
                                  -2 * std::numbers::inv_sqrtpi_v<Real> * std::exp(-y * y), 1 - x,
                                  y);
                    }),
              8);
  }
}

TEST(Special, GammaFunctionsOnBothSides) {
  const Tensor x =
      tensor({-20.25, -2.25, -0.375, 0.0009765625, 0.75, 1.4609375, 3.5, 8.75, 1000.0}, f64);
  const auto near = [&](const auto& op, const Literal& expected) {
    return Is(op(x), expected, {0, 2e-14}) && Is(op(x.to(f32)), expected, {0, 1e-5});
  };
  EXPECT_TRUE(near(lgamma, {-41.60096191534053, 0.5555015450206475, 1.3416587485006664,
                            6.9309089024194614, 0.20328095143129538, -0.12148605702013095,
                            1.2009736023470743, 10.07315123968124, 5905.220423209181}));
  EXPECT_TRUE(near(digamma, {6.174235633614484, 4.158583564657972, 1.2139579020901001,
                             -1024.5756104293407, -1.0858608797864722, -0.0006724023902428804,
                             1.103156640645243, 2.1108238207588617, 6.907255195648812}));
  EXPECT_TRUE(near([](const auto& y) { return polygamma(1, y); },
                   {19.69102535100871, 19.37941051186914, 10.512294284151519, 1048577.6425893921,
                    2.5418796476716063, 0.9682877462855093, 0.3303577561002349, 0.12106446782642777,
                    0.0010005001666666333}));
  EXPECT_TRUE(near([](const auto& y) { return polygamma(4, y); },
                   {24481.57475051974, 24481.479910902563, 2982.318673662252, -2.7021597764223e+16,
                    -102.80060581541747, -3.9436254183716817, -0.06799599950673137,
                    -0.0012796157285560933, -6.0120099999930004e-12}));
}

TEST(Special, Edges) {
  const Tensor x = tensor({-kInf, -2.0, 0.0, 1.0, kInf, kNan});
  EXPECT_TRUE(Is(lgamma(x), {kInf, kInf, kInf, 0, kInf, kNan}, kExact));
  EXPECT_TRUE(Is(digamma(x), {kNan, kNan, -kInf, -std::numbers::egamma, kInf, kNan}));
  EXPECT_TRUE(Is(erfinv(x), {kNan, kNan, 0, kInf, kNan, kNan}));
  EXPECT_TRUE(Is(ndtri(x), {kNan, kNan, -kInf, kInf, kNan, kNan}));
  EXPECT_TRUE(Is(ndtr(x[tensor({0, 2, 4, 5})]), {0, 0.5, 1, kNan}));
  EXPECT_TRUE(Is(log_ndtr(tensor({-kInf, -1e10, kInf, kNan})), {-kInf, -5e19, 0, kNan}));
  EXPECT_TRUE(
      Is(log_sigmoid(tensor({-kInf, -1e3, 50.0})), {-kInf, -1e3, -std::exp(-50)}, {0, 1e-6}));
  EXPECT_TRUE(
      Is(logaddexp(x, x), {-kInf, std::log(2) - 2, std::log(2), std::log(2) + 1, kInf, kNan}));
  EXPECT_TRUE(Is(xlogy(0, x), {0, 0, 0, 0, 0, kNan}));
  EXPECT_TRUE(Is(log10(tensor({1e-5, 1e3, 1e22}, f64)), {-5, 3, 22}, {0, 3e-16}));
  EXPECT_ERROR_HERE(polygamma(-1, x), ValueError, "order");
}

TEST(Special, Derivatives) {
  const auto all = [](const Tensors& v) {
    const Tensor& x = v[0];
    return Tensors{lgamma(3 * x - 2),    erfinv(x),      ndtri(x),          ndtr(x),
                   log_ndtr(4 - 60 * x), log_sigmoid(x), logaddexp(x, 0.5), xlogy(x - 0.5, x)};
  };
  EXPECT_NO_THROW(check_gradients(all, {tensor({0.1, 0.5, 0.85}, f64)}, 3));
  const Function slope = grad([](const auto& x) { return log_ndtr(x); });
  EXPECT_TRUE(Is(slope(tensor(-1e6)), 1e6));
  EXPECT_TRUE(Is(grad(slope)(tensor({-1e4, -100.0})), {-1, -0.99990006}, {0, 1e-6}));
}

TEST(Distributions, HaveTheirMoments) {
  constexpr int64_t kCount = 100'000;
  const auto expect = [](const Tensor& draws, double center, double variance) {
    const Tensor x = draws.to(f64);
    EXPECT_NEAR(mean(x).item(), center, 5 * std::sqrt(variance / kCount));
    EXPECT_NEAR(var(x).item(), variance, 0.08 * variance);
  };
  random::seed(1);
  expect(random::exponential({kCount}), 1, 1);
  for (const double a : {0.2, 1.0, 7.5, 1e9}) expect(random::gamma(a, {kCount}, f64), a, a);
  for (const double rate : {0.0, 0.5, 9.9, 10.0, 300.0, 1e9})
    expect(random::poisson(rate, {kCount}), rate, rate);
  expect(random::beta(2, 6, {kCount}), 0.25, 12.0 / 64 / 9);
  expect(random::beta(1e-4, 1e-4, {kCount}), 0.5, 0.25);
  expect(vmap([](const auto& a) { return random::gamma(a); })(full(kCount, 3)), 3, 3);
  EXPECT_NEAR(mean(random::poisson(12, {kCount}) == 12).item(), 0.114368, 0.005);
  EXPECT_ERROR_HERE(eval(random::gamma(tensor({1.0, 0.0}))), ValueError, "positive", "element 1");
  EXPECT_ERROR_HERE(eval(random::poisson(kNan)), ValueError, "rate");
  EXPECT_ERROR_HERE(eval(random::poisson(1000, {3}, u8)), ValueError, "too large", "u8");
}

}  // namespace
}  // namespace lull::test
