// Forward mode is the transpose of the rules that this checks, and refuses one that has none.
#include <algorithm>
#include <cmath>
#include <string>
#include <vector>

#include "imperative/core/complex.h"
#include "imperative/core/record.h"
#include "lull/gradients.h"
#include "lull/transforms.h"

namespace lull {

using namespace internal;

namespace {

// Up to this size each element is checked alone. Past it, that many random directions are.
constexpr int64_t kMaxDirections = 32;

struct Precision {
  double step, tolerance, rounding;
};
constexpr Precision kSingle = {4e-3, 1e-2, 0x1p-22}, kDouble = {1e-5, 1e-6, 0x1p-50};

Tensor Wide(const Tensor& x) { return x.to({f64, Device::cpu()}); }

// Those that have derivatives, with complex numbers as pairs.
Tensors FloatsOf(const Tensors& all) {
  Tensors floats;
  for (const Tensor& x : all) {
    if (IsDifferentiable(DTypeOf(x))) floats.push_back(IsComplex(DTypeOf(x)) ? AsPairs(x) : x);
  }
  return floats;
}

// The function of its float inputs alone, with the same random draws at each call.
MultiFunction Repeatable(const MultiFunction& function, const Tensors& at) {
  return [=](const Tensors& floats) {
    Tensors inputs = at;
    for (auto next = floats.begin(); Tensor & input : inputs) {
      if (IsDifferentiable(DTypeOf(input)))
        input = IsComplex(DTypeOf(input)) ? FromPairs(*next++) : *next++;
    }
    random::Generator generator(1);
    const random::Using own(generator);
    const OutsideCall outside;
    return FloatsOf(function(inputs));
  };
}

Precision PrecisionOf(Tensors inputs, const Tensors& results) {
  inputs.insert(inputs.end(), results.begin(), results.end());
  for (const Tensor& x : inputs) {
    if (kernels::SizeOf(DTypeOf(x)) == 2)
      Fail<ShapeError>("finite differences need f32 or f64, not ", DTypeOf(x));
  }
  return std::ranges::all_of(inputs, [](const Tensor& x) { return DTypeOf(x) == f64; }) ? kDouble
                                                                                        : kSingle;
}

// A weighting of the function's results, which is differentiated both ways.
struct Probe {
  const MultiFunction& function;
  const Tensors& at;
  Tensors weights;
  Precision precision;
  int order;

  // The sum, and that of its terms' magnitudes.
  std::pair<double, double> WeightedAt(size_t input, const Tensor& value) const {
    Tensors inputs = at;
    inputs[input] = value;
    const Tensors results = function(inputs);
    std::pair<double, double> sums;
    for (size_t i = 0; i < results.size(); ++i) {
      const Tensor terms = Wide(results[i]) * Wide(weights[i]);
      sums.first += sum(terms).item();
      sums.second += sum(abs(terms)).item();
    }
    return sums;
  }

  void Compare(size_t input, const Tensor& gradient, const Tensor& direction,
               const std::string& where) const {
    const Tensor& x = at[input];
    const Tensor move = precision.step * direction * maximum(abs(x), 1);
    const Tensor above = x + move;
    const Tensor below = x - move;
    const auto [high, size] = WeightedAt(input, above);
    const double numeric = high - WeightedAt(input, below).first;
    const Tensor span = Wide(above) - Wide(below);
    const double analytic = sum(Wide(gradient) * span).item();
    const double scale = std::abs(analytic) + l2_norm(Wide(gradient) * span).item() +
                         0.01 * max(abs(Wide(gradient))).item() * max(abs(span)).item();
    const double length = l2_norm(span).item();
    // Where the slope is zero, a central difference is still off by the step's square.
    const double allowed =
        precision.tolerance * (scale + precision.step * length) + 4 * precision.rounding * size;
    if (std::isfinite(allowed) && std::abs(numeric - analytic) <= allowed) return;
    Fail<GradientError>(
        "the derivative of order ", order, " for float input ", input, ", ", where, ", is ",
        analytic / length, ", but finite differences give ", numeric / length,
        weights.size() > 1 || weights[0].size() > 1 ? ", for a random weighting of the results"
                                                    : "");
  }

  void Check(size_t input, const Tensor& gradient) const {
    const Tensor& x = at[input];
    for (int64_t i = 0; i < std::min(x.size(), kMaxDirections); ++i) {
      if (x.size() <= kMaxDirections) {
        const Tensor one = Reshape(arange(x.size(), x.device()) == i, ShapeOf(x));
        Compare(input, gradient, Cast(one, DTypeOf(x)), graph::Text("at element ", i));
      } else {
        Compare(input, gradient, random::normal(ShapeOf(x), x.options()),
                "along a random direction");
      }
    }
    // The errors of many elements add up along this one, and cancel along a random one.
    if (x.size() > kMaxDirections) Compare(input, gradient, sign(gradient), "along its own signs");
  }
};

}  // namespace

void check_gradients(const MultiFunction& function, const Tensors& at, int order,
                     Location location) {
  const Call call("check_gradients", location);
  if (!function) Fail<ValueError>("the function is empty");
  if (order < 1) Fail<ValueError>("the order must be at least 1, but is ", order);
  const Step step("check_gradients");
  const NoGrad no_grad;
  random::Generator generator(2);
  const random::Using own(generator);
  const Tensors floats = FloatsOf(at);
  if (floats.empty()) Fail<ShapeError>("it needs an input that is a float");

  MultiFunction current = Repeatable(function, at);
  for (int reached = 1; reached <= order; ++reached) {
    const Tensors results = current(floats);
    if (results.empty()) Fail<ShapeError>("the function needs a result that is a float");
    Tensors weights;
    weights.reserve(results.size());
    const bool is_one_number = results.size() == 1 && results[0].size() == 1;
    for (const Tensor& y : results)
      weights.push_back(is_one_number ? ones_like(y)
                                      : random::uniform(ShapeOf(y), y.options()) + 0.5);
    const MultiFunction derivative = [=](const Tensors& xs) {
      return vjp(current, xs, weights).second;
    };
    const Probe probe{current, floats, weights, PrecisionOf(floats, results), reached};
    const Tensors gradients = derivative(floats);
    eval(gradients);
    for (size_t input = 0; input < floats.size(); ++input) probe.Check(input, gradients[input]);
    current = derivative;
  }
}

}  // namespace lull
