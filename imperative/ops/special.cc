#include "lull/special.h"

#include <cmath>

#include "imperative/core/promotion.h"
#include "imperative/core/record.h"

namespace lull {

using namespace internal;

namespace {

Tensor Special(const char* name, Op op, const Input& x, Attribute attribute = {}) {
  const Call call(name, x);
  return Apply(op, {NodeOf(Cast(x.tensor(), FloatFor(DTypeOf(x))))}, attribute);
}

// As InFloatLanes, for two operands.
Tensor OfTwoFloats(const char* name, const Operand& a, const Operand& b,
                   Tensor (*body)(const Tensor&, const Tensor&)) {
  const Call call(name, a, b);
  const DType dtype = FloatFor(ResultType(a, b)), lane = kernels::LaneOf(dtype);
  return Cast(body(Convert(a, lane), Convert(b, lane)), dtype);
}

}  // namespace

Tensor lgamma(Input x) { return Special("lgamma", Op::kLgamma, x); }
Tensor digamma(Input x) { return Special("digamma", Op::kPolygamma, x, graph::Number{0}); }

Tensor polygamma(int order, Input x) {
  const Call call("polygamma", x);
  if (order < 0 || order > 16) Fail<ValueError>("the order must lie in [0, 16], but is ", order);
  return Special("polygamma", Op::kPolygamma, x, graph::Number{order});
}

Tensor erfc(Input x) { return Special("erfc", Op::kErfc, x); }
Tensor erfinv(Input x) { return Special("erfinv", Op::kErfinv, x); }
Tensor ndtr(Input x) { return Special("ndtr", Op::kNdtr, x); }
Tensor log_ndtr(Input x) { return Special("log_ndtr", Op::kLogNdtr, x); }
Tensor ndtri(Input p) { return Special("ndtri", Op::kNdtri, p); }

Tensor log_sigmoid(Input x) {
  const Call call("log_sigmoid", x);
  return InFloatLanes(x, [](const Tensor& y) { return -softplus(-y); });
}

Tensor logaddexp(Operand a, Operand b) {
  return OfTwoFloats("logaddexp", a, b, [](const Tensor& x, const Tensor& y) {
    // Written with where, so that the derivatives of every order are right at a tie.
    const Tensor leads = x > y, high = where(leads, x, y), low = where(leads, y, x);
    return high + log1p(exp(where(isinf(high) & (low == high), 0, low - high)));
  });
}

Tensor xlogy(Operand x, Operand y) {
  return OfTwoFloats("xlogy", x, y, [](const Tensor& factor, const Tensor& of) {
    return factor * log(where((factor == 0) & ((of <= 0) | (of == HUGE_VAL)), 1, of)) + 0.0;
  });
}

}  // namespace lull
