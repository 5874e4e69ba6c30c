// Rejection samplers, as loops that draw again until every element has a number. They work in f64,
// since their tests cancel for large parameters.
#include "lull/distributions.h"

#include <cmath>
#include <numbers>

#include "imperative/core/promotion.h"
#include "imperative/core/record.h"
#include "lull/control_flow.h"
#include "lull/special.h"

namespace lull::random {

using namespace internal;

namespace {

// Each try succeeds more often than not, so no run needs as many.
constexpr int64_t kMaxTries = 200;

// A draw's call, on the device of its parameter if that is a tensor.
Options OptionsFor(const Operand& parameter, Options options) {
  if (!options.device && parameter.tensor().defined()) options.device = parameter.tensor().device();
  return options;
}

Tensor ParameterOf(const Operand& parameter) {
  return MoveTo(Convert(parameter, f64), graph::modes.device);
}

Shape ShapeWith(const Shape& shape, const Tensor& parameter) {
  const std::optional<Shape> joint = graph::Broadcast(shape, ShapeOf(parameter));
  if (!joint) Fail<ShapeError>("shapes ", shape, " and ", ShapeOf(parameter), " do not broadcast");
  return *joint;
}

// With 1 in the place of a bad one, so that the loop ends.
Tensor InRange(const Tensor& parameter, const Tensor& holds, const char* rule) {
  return Vetted(where(holds, parameter, 1), ~holds,
                [rule, is_lone = ShapeOf(holds).rank() == 0](int64_t place) {
                  return is_lone ? std::string(rule)
                                 : graph::Text(rule, ", but element ", place, " is not");
                });
}

DType FloatResult(const Options& options, DType parameters) {
  const DType dtype = options.dtype.value_or(FloatFor(parameters));
  if (!IsFloat(dtype)) Fail<ShapeError>("the type must be a float, but is ", dtype);
  return dtype;
}

// In (0, 1].
Tensor UniformAboveZero(const Shape& shape) { return 1 - uniform(shape, f64); }

// Replaces each NaN with the first of propose()'s numbers that is none.
Tensor FirstAccepted(const Tensor& known, const std::function<Tensor()>& propose) {
  const auto goes_on = [](const Tensors& state) { return any_of(isnan(state[0])); };
  const auto draw = [&](const Tensors& state) {
    return LoopResult{{}, {where(isnan(state[0]), propose(), state[0])}};
  };
  return while_loop(goes_on, draw, {known}, kMaxTries).states[0];
}

// Marsaglia and Tsang's. A draw for a small concentration may underflow, but its logarithm does
// not.
Tensor LogOfGamma(const Tensor& given, const Shape& shape) {
  const Tensor alpha =
      InRange(given, (given > 0) & isfinite(given), "a concentration must be positive and finite");
  const Tensor d = where(alpha < 1, alpha + 1, alpha) - 1.0 / 3, c = rsqrt(9 * d);
  const Tensor log_cube = FirstAccepted(full(shape, NAN, f64), [&] {
    const Tensor x = normal(shape, f64), step = c * x, log_v = 3 * log1p(step);
    const Tensor excess = step * (3 + step * (3 + step));
    return where(log(UniformAboveZero(shape)) < 0.5 * square(x) + d * (log_v - excess), log_v, NAN);
  });
  return log(d) + log_cube + where(alpha < 1, log(UniformAboveZero(shape)) / alpha, 0);
}

constexpr double kLeastRateForRejection = 10;

// Counts the sums of probabilities that a uniform draw passes. What lies past them is below 1e-16.
Tensor PoissonByInversion(const Tensor& rate, const Shape& shape) {
  const auto step = [&](const Tensor& index, const Tensors& state) {
    const Tensor left = state[0] - state[1];
    return LoopResult{{}, {left, state[1] * rate / Cast(index + 1, f64), state[2] + (left >= 0)}};
  };
  return for_loop(48, step, {uniform(shape, f64), exp(-rate), zeros(shape, f64)}).states[2];
}

// Hormann's transformed rejection, PTRS.
Tensor ProposePoisson(const Tensor& rate, const Shape& shape) {
  const Tensor b = 0.931 + 2.53 * sqrt(rate), a = 0.02483 * b - 0.059;
  const Tensor u = uniform(shape, f64) - 0.5, v = UniformAboveZero(shape), rest = 0.5 - abs(u);
  const Tensor k = floor((2 * a / rest + b) * u + rate + 0.43);
  const Tensor hat = log(v * (1.1239 + 1.1328 / (b - 3.4)) / (a / square(rest) + b));
  return where((k >= 0) & (hat <= k * log(rate) - rate - lgamma(k + 1)), k, NAN);
}

}  // namespace

Tensor exponential(const Shape& shape, Options options, Location location) {
  const Call call("random::exponential", location, options);
  return Cast(0 - log1p(-uniform(shape, f64)), FloatResult(options, DefaultDType()));
}

Tensor gamma(Operand concentration, const Shape& shape, Options options) {
  const Call call("random::gamma", concentration.location(), OptionsFor(concentration, options));
  const NoGrad no_grad;
  const DType dtype = FloatResult(options, ResultType(concentration, concentration));
  const Tensor alpha = ParameterOf(concentration);
  return Cast(exp(LogOfGamma(alpha, ShapeWith(shape, alpha))), dtype);
}

Tensor beta(Operand a, Operand b, const Shape& shape, Options options) {
  const Call call("random::beta", a.location(), OptionsFor(b, OptionsFor(a, options)));
  const NoGrad no_grad;
  const DType dtype = FloatResult(options, ResultType(a, b));
  const Tensor first = ParameterOf(a), second = ParameterOf(b);
  const Shape joint = ShapeWith(ShapeWith(shape, first), second);
  const Tensor above = LogOfGamma(first, joint);
  return Cast(sigmoid(above - LogOfGamma(second, joint)), dtype);
}

Tensor poisson(Operand rate, const Shape& shape, Options options) {
  const Call call("random::poisson", rate.location(), OptionsFor(rate, options));
  const NoGrad no_grad;
  const Tensor given = ParameterOf(rate);
  const Tensor mean = InRange(given, (given >= 0) & (given <= 1e12), "a rate must be in [0, 1e12]");
  const Shape joint = ShapeWith(shape, mean);
  const Tensor few = where(mean < kLeastRateForRejection, PoissonByInversion(mean, joint), NAN);
  const Tensor counts = FirstAccepted(
      few, [&] { return ProposePoisson(maximum(mean, kLeastRateForRejection), joint); });
  const DType dtype = options.dtype.value_or(i64);
  const Tensor stored = Cast(counts, dtype);
  if (dtype == i64 || IsFloat(dtype)) return stored;
  return Vetted(stored, Cast(stored, f64) != counts,
                [dtype](int64_t) { return graph::Text("a draw is too large for ", dtype); });
}

}  // namespace lull::random
