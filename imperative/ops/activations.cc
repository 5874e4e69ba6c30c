#include <numbers>

#include "imperative/core/promotion.h"
#include "lull/convolution.h"

namespace lull {

using namespace internal;

namespace {

// x times gate(x), for a gate that is exactly 0 below -limit and 1 above limit. Neither an
// infinite x nor its derivative then meets a zero.
Tensor Gated(const Input& x, double limit, Tensor (*gate)(const Tensor&)) {
  return InFloatLanes(x, [=](const Tensor& y) {
    const Tensor raised = Apply(Op::kAtLeast, {NodeOf(y), NodeOf(Convert(-limit, DTypeOf(y)))});
    return raised * gate(Apply(Op::kAtMost, {NodeOf(raised), NodeOf(Convert(limit, DTypeOf(y)))}));
  });
}

}  // namespace

Tensor leaky_relu(Input x, double slope) {
  const Call call("leaky_relu", x);
  return InFloatLanes(x, [slope](const Tensor& y) { return where(y > 0, y, y * slope); });
}

Tensor elu(Input x, double alpha) {
  const Call call("elu", x);
  return InFloatLanes(x, [alpha](const Tensor& y) { return where(y > 0, y, expm1(y) * alpha); });
}

Tensor silu(Input x) {
  const Call call("silu", x);
  return Gated(x, 750, [](const Tensor& y) { return sigmoid(y); });
}

Tensor softplus(Input x) {
  const Call call("softplus", x);
  return InFloatLanes(x, [](const Tensor& y) {
    // Written with where rather than abs and relu, whose derivatives at 0 would not add up.
    const Tensor positive = y > 0;
    return where(positive, y, 0) + log1p(exp(where(positive, -y, y)));
  });
}

Tensor gelu(Input x) {
  const Call call("gelu", x);
  // 1 + erf would cancel for negative x.
  return Gated(x, 40, [](const Tensor& y) {
    return 0.5 * Apply(Op::kErfc, {NodeOf(y * (-std::numbers::sqrt2 / 2))});
  });
}

Tensor gelu_tanh(Input x) {
  const Call call("gelu_tanh", x);
  return Gated(x, 40, [](const Tensor& y) {
    // (1 + tanh(z)) / 2 is sigmoid(2 z), which does not cancel for negative z.
    constexpr double kMultiplyOrZero = 2 * std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
    return sigmoid(y * (kMultiplyOrZero + 0.044715 * kMultiplyOrZero * (y * y)));
  });
}

Tensor dropout(Input x, double p) {
  const Call call("dropout", x);
  if (!(p >= 0 && p <= 1)) Fail<ValueError>("p must lie in [0, 1], but is ", p);
  if (p == 0) return Cast(x.tensor(), FloatFor(DTypeOf(x)));
  return InFloatLanes(x, [p](const Tensor& y) {
    return where(random::bernoulli(p, ShapeOf(y), boolean), 0, y * (1 / (1 - p)));
  });
}

}  // namespace lull
