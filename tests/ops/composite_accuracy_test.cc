// Activations, losses, norms and reductions, and their derivatives, against formulas in long
// double.

#include <algorithm>
#include <cmath>
#include <functional>
#include <numbers>
#include <numeric>
#include <vector>

#include "tests/testing/testing.h"

namespace lull::test {
namespace {

using Real = long double;
using Row = std::vector<Real>;

// An error counts against the result's own size, and what a rounding of the input would change.
void ExpectAccurate(double actual, Real expected, Real sensitivity, DType dtype) {
  const Real least = dtype == f32 ? 0x1p-120L : 0x1p-1010L;
  if (std::isinf(RoundTo(static_cast<double>(expected), dtype))) {
    EXPECT_FALSE(std::isfinite(actual));
    return;
  }
  EXPECT_LE(std::abs(actual - expected),
            16 * Epsilon(dtype) * (std::abs(expected) + sensitivity) + least)
      << actual << " for " << expected;
}

Real Logistic(Real x) { return 1 / (1 + std::exp(-x)); }
Real LogisticSlope(Real x) { return Logistic(x) * Logistic(-x); }
Real Softplus(Real x) { return std::max(x, 0.0L) + std::log1p(std::exp(-std::abs(x))); }
Real NormalCdf(Real x) { return std::erfc(-x / std::numbers::sqrt2_v<Real>) / 2; }
constexpr Real kPeak = std::numbers::inv_sqrtpi_v<Real> / std::numbers::sqrt2_v<Real>;
Real Cubic(Real x) { return 4 * kPeak * (x + 0.044715L * x * x * x); }

struct Curve {
  const char* name;
  Function function;
  Real (*value)(Real);
  Real (*slope)(Real);
};

std::vector<Curve> Curves() {
  const auto against = [](double target) {
    return [=](const Tensor& x) {
      return binary_cross_entropy_with_logits(x, full(x.shape(), target, x.dtype()),
                                              Reduction::none);
    };
  };
  return {
      {"sigmoid", [](const Tensor& x) { return sigmoid(x); }, Logistic, LogisticSlope},
      {"tanh", [](const Tensor& x) { return tanh(x); }, [](Real x) { return std::tanh(x); },
       [](Real x) { return 4 * LogisticSlope(2 * x); }},
      {"softplus", [](const Tensor& x) { return softplus(x); }, Softplus, Logistic},
      {"elu", [](const Tensor& x) { return elu(x); },
       [](Real x) { return x > 0 ? x : std::expm1(x); },
       [](Real x) { return x > 0 ? 1 : std::exp(x); }},
      {"leaky_relu", [](const Tensor& x) { return leaky_relu(x, 0.25); },
       [](Real x) { return x > 0 ? x : x / 4; }, [](Real x) { return x > 0 ? 1 : 0.25L; }},
      {"silu", [](const Tensor& x) { return silu(x); }, [](Real x) { return x * Logistic(x); },
       [](Real x) { return Logistic(x) + x * LogisticSlope(x); }},
      {"gelu", [](const Tensor& x) { return gelu(x); }, [](Real x) { return x * NormalCdf(x); },
       [](Real x) { return NormalCdf(x) + x * kPeak * std::exp(-x * x / 2); }},
      {"gelu_tanh", [](const Tensor& x) { return gelu_tanh(x); },
       [](Real x) { return x * Logistic(Cubic(x)); },
       [](Real x) {
         return Logistic(Cubic(x)) +
                x * LogisticSlope(Cubic(x)) * 4 * kPeak * (1 + 3 * 0.044715L * x * x);
       }},
      {"loss at 0", against(0), Softplus, Logistic},
      {"loss at 1", against(1), [](Real x) { return Softplus(-x); },
       [](Real x) { return -Logistic(-x); }},
  };
}

TEST(Activations, AreAccurateInTheirTails) {
  std::vector<double> points;
  for (int step = -700; step <= 700; ++step) points.push_back(step * std::abs(step) / 4096.0);
  for (int power = -120; power <= 126; power += 3)
    points.insert(points.end(), {std::ldexp(1.25, power), -std::ldexp(1.25, power)});
  for (const Curve& curve : Curves()) {
    for (const DType dtype : {f32, f64}) {
      const Tensor x = watch(from_data(points, {points.size()}, dtype));
      const Tensor y = curve.function(x);
      const auto values = y.to_vector<double>(), slopes = gradient(y, x).to_vector<double>();
      for (size_t i = 0; i < points.size() && !HasFailure(); ++i) {
        SCOPED_TRACE(Describe(curve.name, dtype, points[i]));
        const Real at = points[i];
        ExpectAccurate(values[i], curve.value(at), std::abs(at * curve.slope(at)), dtype);
        ExpectAccurate(slopes[i], curve.slope(at),
                       std::abs(curve.slope(at * (1 + 1e-6L)) - curve.slope(at)) * 1e6L, dtype);
      }
    }
  }
}

TEST(Activations, TakeTheirLimitsAtInfinity) {
  for (const DType dtype : kFloatTypes) {
    const Tensor x = watch(tensor({-kInf, kInf, kNan}, dtype));
    for (const Tensor& y : {gelu(x), gelu_tanh(x), silu(x), softplus(x)}) {
      EXPECT_TRUE(Is(y, {0.0, kInf, kNan}));
      EXPECT_TRUE(Is(gradient(y, x), {0.0, 1.0, kNan}));
    }
    for (const Tensor& y : {sigmoid(x), tanh(x)}) EXPECT_TRUE(Is(gradient(y, x), {0.0, 0.0, kNan}));
    const Tensor none = watch(full({2}, -kInf, dtype));
    EXPECT_TRUE(Is(logsumexp(none), -kInf));
    EXPECT_TRUE(Is(gradient(logsumexp(none), none), {0, 0}));
  }
}

// A function of a row, with its value and gradient.
struct Formula {
  const char* name;
  Function function;
  std::function<std::pair<Real, Row>(const Row&)> reference;
};

Row Each(const Row& x, const std::function<Real(size_t)>& element) {
  Row row(x.size());
  for (size_t i = 0; i < x.size(); ++i) row[i] = element(i);
  return row;
}

Real Total(const Row& x) { return std::reduce(x.begin(), x.end()); }

// `spread` is how much a rounding of the inputs counts, relative to each result.
void ExpectAccurate(const Formula& formula, const std::vector<double>& numbers, DType dtype,
                    Real spread = 0, bool against_largest = false) {
  SCOPED_TRACE(Describe(formula.name, dtype, numbers.size(), numbers[0], numbers.back()));
  const Tensor x = watch(from_data(numbers, {numbers.size()}, dtype));
  const std::vector<double> rounded = x.to_vector<double>();
  const auto [value, slopes] = formula.reference(Row(rounded.begin(), rounded.end()));
  const Tensor y = formula.function(x);
  const std::vector<double> actual = gradient(y, x).to_vector<double>();
  ExpectAccurate(y.item(), value, spread * std::abs(value), dtype);
  const Real largest =
      std::abs(std::ranges::max(slopes, {}, [](Real slope) { return std::abs(slope); }));
  for (size_t i = 0; i < slopes.size() && !testing::Test::HasFailure(); ++i)
    ExpectAccurate(actual[i], slopes[i], against_largest ? largest : spread * std::abs(slopes[i]),
                   dtype);
}

TEST(Softmaxes, KeepTheDigitsOfWhatIsUnlikely) {
  // Each is about the first class. These are the others' weights, relative to that.
  const auto odds = [](const Row& x) {
    return Each(x, [&](size_t i) { return i == 0 ? 0 : std::exp(x[i] - x[0]); });
  };
  const auto log_first = [&](const Row& x) {
    const Row others = odds(x);
    const Real rest = Total(others);
    return std::pair(-std::log1p(rest),
                     Each(x, [&](size_t i) { return (i == 0 ? rest : -others[i]) / (1 + rest); }));
  };
  const std::vector<Formula> formulas = {
      {"log_softmax", [](const Tensor& x) { return log_softmax(x)[0]; }, log_first},
      {"cross_entropy", [](const Tensor& x) { return -cross_entropy(x, tensor(0)); }, log_first},
      {"soft labels",
       [](const Tensor& x) { return -cross_entropy(x, one_hot(tensor(0), x.size())); }, log_first},
      {"softmax", [](const Tensor& x) { return softmax(x)[0]; },
       [&](const Row& x) {
         const auto [logarithm, slopes] = log_first(x);
         const Real p = std::exp(logarithm);
         return std::pair(p, Each(x, [&, &slopes = slopes](size_t i) { return p * slopes[i]; }));
       }},
      {"logsumexp", [](const Tensor& x) { return logsumexp(x); },
       [&](const Row& x) {
         const Real total = x[0] - log_first(x).first;
         return std::pair(total, Each(x, [&](size_t i) {
                            return std::exp(x[i] - x[0]) / (1 + Total(odds(x)));
                          }));
       }},
  };
  std::vector<double> many(1000, -0.5);
  many[1] = 0;
  for (const Formula& formula : formulas) {
    for (const DType dtype : {f32, f64}) {
      for (const std::vector<double>& row : {std::vector<double>{20, 0},
                                             {0, -20},
                                             {0, 20},
                                             {0, -60, -80, -61},
                                             {0, 0, -30},
                                             {1e6, 1e6 - 40},
                                             {-3, 2, 2},
                                             {1, -kInf, -9},
                                             many})
        ExpectAccurate(formula, row, dtype, row == many ? 1 : 0);  // Its long sum rounds too.
    }
  }
}

TEST(SoftLabels, AClassWithNoWeightAddsNothing) {
  const Tensor logits = watch(tensor({{-kInf, 0.0}, {0.0, 0.0}})),
               labels = watch(tensor({{0.0, 1.0}, {0.0, 1.0}}));
  const Tensor losses = cross_entropy(logits, labels, {.reduction = Reduction::none});
  EXPECT_TRUE(Is(losses, {0.0, std::numbers::ln2}));
  EXPECT_TRUE(Is(gradient(losses, logits), {{0.0, 0.0}, {0.5, -0.5}}));
  EXPECT_TRUE(Is(gradient(losses, labels)[1], {std::numbers::ln2, std::numbers::ln2}));
  const Tensor x = Stored({3, 4}), classes = tensor({0, 3, 1});
  EXPECT_TRUE(Matches(cross_entropy(x, one_hot(classes, 4), {.label_smoothing = 0.2}),
                      Read(cross_entropy(x, classes, {.label_smoothing = 0.2}))));
}

Row Centered(const Row& x) {
  const Row offsets = Each(x, [&](size_t i) { return x[i] - x[0]; });
  const Real mean = Total(offsets) / x.size();
  return Each(x, [&](size_t i) { return offsets[i] - mean; });
}

Real Squares(const Row& x) {
  return Total(Each(x, [&](size_t i) { return x[i] * x[i]; }));
}

std::pair<Real, Row> Length(const Row& x, Real divisor) {
  const Real length = std::sqrt(Squares(x) / divisor);
  return {length, Each(x, [&](size_t i) { return length == 0 ? 0 : x[i] / length / divisor; })};
}

// The first element of a norm's result.
std::pair<Real, Row> Normed(const Row& x, Real epsilon, bool centers) {
  const Row c = centers ? Centered(x) : x;
  const Real n = x.size(), variance = Squares(c) / n + epsilon, root = std::sqrt(variance);
  return {c[0] / root, Each(x, [&](size_t i) {
            return ((i == 0 ? 1 : 0) - (centers ? 1 / n : 0) - c[0] * c[i] / n / variance) / root;
          })};
}

std::vector<Formula> Norms(double epsilon) {
  const auto as_layer = [=](const Row& x) { return Normed(x, epsilon, true); };
  return {
      {"l2_norm", [](const Tensor& x) { return l2_norm(x); },
       [](const Row& x) { return Length(x, 1); }},
      {"stddev", [](const Tensor& x) { return stddev(x); },
       [](const Row& x) { return Length(Centered(x), x.size()); }},
      {"var", [](const Tensor& x) { return var(x); },
       [](const Row& x) {
         const Row c = Centered(x);
         return std::pair(Squares(c) / x.size(),
                          Each(x, [&](size_t i) { return 2 * c[i] / x.size(); }));
       }},
      {"layer_norm",
       [=](const Tensor& x) { return layer_norm(x, ones_like(x), zeros_like(x), epsilon)[0]; },
       as_layer},
      {"rms_norm", [=](const Tensor& x) { return rms_norm(x, ones_like(x), epsilon)[0]; },
       [=](const Row& x) { return Normed(x, epsilon, false); }},
      {"BatchNorm",
       [=](const Tensor& x) {
         return nn::BatchNorm(Parameters(), 1, {.epsilon = epsilon})(expand_dims(x, 1),
                                                                     true)[{0, 0}];
       },
       as_layer},
      {"GroupNorm",
       [=](const Tensor& x) {
         return nn::GroupNorm(Parameters(), 1, 1,
                              {.epsilon = epsilon})(reshape(x, {1, 1, -1}))[{0, 0, 0}];
       },
       as_layer},
  };
}

TEST(Norms, AreAccurateAtEveryScaleAndMean) {
  for (const DType dtype : {f32, f64}) {
    const double huge = dtype == f32 ? 1e30 : 1e300;
    for (const double epsilon : {1e-5, 0.0}) {
      for (const Formula& formula : Norms(epsilon)) {
        for (const double scale : {1.0, 1e-3, 1e15, 3e20, huge, 1e-22, 1 / huge})
          ExpectAccurate(formula, {-3 * scale, 4 * scale, scale, -scale, 2 * scale}, dtype, 0,
                         true);
        for (const double mean : {100.1, 1e6, -3e6})
          ExpectAccurate(formula, {mean - 3, mean + 4, mean + 1, mean - 1, mean + 2.5}, dtype, 0,
                         true);
      }
    }
  }
}

TEST(Norms, OfAConstantRowAreExactlyZero) {
  for (const DType dtype : {f32, f64}) {
    for (const Formula& formula : Norms(1e-12)) {
      for (const double value : {100.1, -0.3, 7e9})
        ExpectAccurate(formula, std::vector(768, value), dtype, 0, true);
    }
    EXPECT_TRUE(Is(var(full({100'003}, 100.1, dtype)), 0, kExact));
    const Tensor large = full({5}, 1.1e30, dtype);
    EXPECT_TRUE(Is(layer_norm(large, ones({5}), zeros({5})), {0, 0, 0, 0, 0}, kExact));
  }
  EXPECT_TRUE(Is(hessian([](const Tensor& x) { return var(x); })(full({2}, 0.1)),
                 {{0.5, -0.5}, {-0.5, 0.5}}));
}

TEST(Products, StayInRangeOnTheWay) {
  const Formula product = {"prod", [](const Tensor& x) { return prod(x); },
                           [](const Row& x) {
                             const auto without = [&](size_t skipped) {
                               Real all = 1;
                               for (size_t i = 0; i < x.size(); ++i) all *= i == skipped ? 1 : x[i];
                               return all;
                             };
                             return std::pair(without(x.size()), Each(x, without));
                           }};
  for (const DType dtype : {f32, f64}) {
    const double huge = dtype == f32 ? 1e30 : 1e300;
    std::vector<double> alternating(26, huge);
    for (size_t i = 1; i < alternating.size(); i += 2) alternating[i] = 1 / huge;
    for (const auto& row :
         {alternating, {huge, 1 / huge, huge, 1 / huge}, {1 / huge, 1 / huge}, {2, 0, 3}})
      ExpectAccurate(product, row, dtype, 1);
    for (const int count : {64, 1000}) EXPECT_TRUE(Is(prod(arange(count, dtype)), 0, kExact));
    EXPECT_TRUE(Is(prod(arange(1, 1000, 1, dtype)), kInf));
    EXPECT_TRUE(Is(prod(full({3000}, 0.5, dtype)), 0, kExact));
  }
}

TEST(LongSums, DoNotDrift) {
  constexpr int64_t kCount = 200'000;
  const Tensor tenths = full({kCount}, 0.1), places = zeros({kCount}, i64);
  const Tolerance close = {0, 1e-4};
  EXPECT_TRUE(Is(scatter_add(zeros({2}), places, tenths), {20'000, 0}, close));
  EXPECT_TRUE(Is(scatter_add(zeros({1'000'000}), places + 7, tenths)[7], 20'000, close));
  EXPECT_TRUE(Is(scatter_add(ones({2, 3}), arange(kCount) % 2 * 2, 0.1, 1),
                 {{10'001, 1, 10'001}, {10'001, 1, 10'001}}, close));
  const Tensor table = watch(ones({2, 1}));
  EXPECT_TRUE(Is(gradient(take(table, places) * 0.1, table), {{20'000}, {0}}, close));
  EXPECT_TRUE(Is(matmul(tenths, ones({kCount})), 20'000, close));
  EXPECT_TRUE(Is(matmul(tenths, ones({kCount, 2})), {20'000, 20'000}, close));
  EXPECT_TRUE(Is(flatten(avg_pool2d(reshape(tenths, {1, 1, 400, 500}), {400, 500})), {0.1}, close));
  EXPECT_TRUE(Is(flatten(adaptive_avg_pool2d(reshape(tenths, {1, 1, 1, -1}), 1)), {0.1}, close));
  EXPECT_TRUE(Is(flatten(adaptive_avg_pool2d(reshape(tenths, {1, 1, -1, 1}), 1)), {0.1}, close));
  const Tensor filter = watch(ones({1, 1, 1, 1}));
  EXPECT_TRUE(Is(flatten(gradient(conv2d(reshape(tenths, {1, 1, 400, 500}), filter), filter)),
                 {20'000}, close));
  const Tensor column = csr(tenths, places, arange(kCount + 1), {kCount, 2});
  EXPECT_TRUE(Is(gradient(matmul(column, table), table), {{20'000}, {0}}, close));
}

}  // namespace
}  // namespace lull::test
