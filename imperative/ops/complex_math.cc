// The inverse functions follow Kahan's "Branch cuts for complex elementary functions", so the sign
// of a zero picks the side of a cut.
#include "imperative/ops/complex_math.h"

#include <cmath>
#include <numbers>
#include <variant>

#include "imperative/core/promotion.h"

namespace lull {
namespace internal {
namespace {

using Z = ComplexParts;

// A real operand has no imaginary part, which spares its arithmetic, and a 0 that could meet an
// infinity.
Z PartsIn(const Operand& x, DType dtype) {
  const bool is_real = x.number() || !IsComplex(DTypeOf(x.tensor()));
  return is_real ? Z{Convert(x, kernels::RealOf(dtype))} : Parted(Convert(x, dtype));
}

Z WithZeros(Z z) {
  if (!z.im.defined()) z.im = Convert(0, DTypeOf(z.re));
  return z;
}

Z Swapped(const Z& z) { return {z.im, z.re}; }
Z Negated(const Z& z) { return {-z.re, -z.im}; }
Z Scaled(const Z& z, const Operand& factor) { return {z.re * factor, z.im * factor}; }

Z Times(const Z& a, const Z& b, const auto& times) {
  if (!a.im.defined() && !b.im.defined()) return WithZeros({times(a.re, b.re)});
  if (!a.im.defined()) return {times(a.re, b.re), times(a.re, b.im)};
  if (!b.im.defined()) return {times(a.re, b.re), times(a.im, b.re)};
  return {times(a.re, b.re) - times(a.im, b.im), times(a.re, b.im) + times(a.im, b.re)};
}
Z Times(const Z& a, const Z& b) {
  return Times(a, b, [](const Tensor& x, const Tensor& y) { return x * y; });
}

Z Over(const Z& a, const Z& b) {
  if (!b.im.defined()) return {a.re / b.re, a.im / b.re};
  const Tensor peak = maximum(abs(Detach(b.re)), abs(Detach(b.im))), is_infinite = isinf(peak);
  const Tensor scale = where(is_infinite, 0, Apply(Op::kRescaling, {NodeOf(peak)}));
  const auto in_range = [&](const Tensor& x) { return where(isinf(x), sign(x), x * scale); };
  const Z near{in_range(b.re), in_range(b.im)};
  const Tensor squares = square(near.re) + square(near.im);
  return Scaled(Times(a, {near.re / squares, -near.im / squares}), scale);
}

// 1 or -1, for a zero too.
Tensor SideOf(const Tensor& x) {
  const Tensor one = Convert(1, DTypeOf(x));
  return where((x < 0) | (1 / Detach(x) < 0), -one, one);
}

// Its slope at the origin is 0, as in PyTorch.
Tensor AngleOf(const Z& z) {
  const Tensor is_origin = (z.re == 0) & (z.im == 0);
  return atan2(where(is_origin, Detach(z.im), z.im), where(is_origin, SideOf(z.re), z.re));
}

// An overflow does not spoil a part that is exactly 0.
Tensor Stretched(const Tensor& size, const Tensor& wave) {
  return where(isinf(size) & (wave == 0), sign(size), size) * wave;
}

Z Exp(const Z& z) {
  const Tensor size = exp(z.re);
  return {size * cos(z.im), Stretched(size, sin(z.im))};
}

// `excess` is the real part less 1. Near the unit circle, it has digits that the size would lose.
Z LogWith(const Z& z, const Tensor& excess) {
  const Tensor size = hypot(z.re, z.im), is_near = (size > 0.75) & (size < 1.5);
  return {where(is_near, 0.5 * log1p(excess * (excess + 2) + square(z.im)), log(size)),
          atan2(z.im, z.re)};
}
Z Log(const Z& z) { return LogWith(z, z.re - 1); }
Z Log1p(const Z& z) { return LogWith({z.re + 1, z.im}, z.re); }

Z Sqrt(const Z& z) {
  const Tensor is_left = z.re < 0, side = SideOf(z.im);
  const Tensor larger = sqrt(where(is_left, -0.5, Convert(0.5, DTypeOf(z.re))) * z.re +
                             hypot(0.5 * z.re, 0.5 * z.im));
  const Tensor smaller = 0.5 * z.im / where(larger == 0, 1, larger);
  return {where(is_left, smaller * side, larger), where(is_left, larger * side, smaller)};
}

Z Sinh(const Z& z) { return {sinh(z.re) * cos(z.im), Stretched(cosh(z.re), sin(z.im))}; }
Z Cosh(const Z& z) { return {cosh(z.re) * cos(z.im), Stretched(sinh(z.re), sin(z.im))}; }

Z Tanh(const Z& z) {
  const double limit = DTypeOf(z.re) == f32 ? 20 : 300;  // The squares below stay in range.
  const Tensor x = clip(z.re, -limit, limit), slope = tan(z.im);
  const Tensor grown = (1 + square(slope)) * sinh(x), below = 1 + grown * sinh(x);
  return {grown * cosh(x) / below, slope / below};
}

Z Asin(const Z& z) {
  const Z a = Sqrt({1 - z.re, -z.im}), b = Sqrt({1 + z.re, z.im});
  return {atan2(z.re, a.re * b.re - a.im * b.im), asinh(a.re * b.im - a.im * b.re)};
}

Z Acos(const Z& z) {
  const Z a = Sqrt({1 - z.re, -z.im}), b = Sqrt({1 + z.re, z.im});
  return {2 * atan2(a.re, b.re), asinh(b.re * a.im - b.im * a.re)};
}

Z Acosh(const Z& z) {
  const Z a = Sqrt({z.re - 1, z.im}), b = Sqrt({z.re + 1, z.im});
  return {asinh(a.re * b.re + a.im * b.im), 2 * atan2(a.im, b.re)};
}

Z Atanh(const Z& z) {
  const Z above = Log1p(z), below = Log1p(Negated(z));
  return {0.5 * (above.re - below.re), 0.5 * (above.im - below.im)};
}

Z Reciprocal(const Z& z) { return Over({Convert(1, DTypeOf(z.re))}, z); }

Z WholePower(const Z& z, int exponent) {
  if (exponent < 0) return Reciprocal(WholePower(z, -exponent));
  if (exponent == 1) return z;
  const Z half = WholePower(z, exponent / 2), even = Times(half, half);
  return exponent % 2 == 0 ? even : Times(even, z);
}

// The logarithm has no derivative there. A small whole power is a product of squares. The real
// power stands for the others, whose first 15 derivatives are 0 or infinite as its own are.
Z PowerAtOrigin(const Z& z, const Z& w) {
  constexpr int kBits = 4;
  const Tensor exponent = Detach(w.re);
  const Tensor is_small = (WithZeros(w).im == 0) & (exponent == floor(exponent)) & (exponent >= 0) &
                          (exponent < (1 << kBits));
  Z product{Convert(1, DTypeOf(z.re))}, squares = z;
  for (int bit = 0; bit < kBits; ++bit) {
    if (bit > 0) squares = Times(squares, squares);
    const Tensor half = floor(exponent / (1 << bit)) / 2, has_bit = half != floor(half);
    product = Times(product, {where(has_bit, squares.re, 1), where(has_bit, squares.im, 0)});
  }
  return {where(is_small, product.re, pow(z.re, exponent)), where(is_small, product.im, 0)};
}

Z Power(const Z& z, const Z& w, const std::optional<Scalar>& number) {
  const double known =
      std::visit([](auto x) { return static_cast<double>(x); }, number.value_or(std::nan("")));
  if (known == 0.5) return Sqrt(z);
  if (known != 0 && std::abs(known) <= 64 && known == std::round(known))
    return WholePower(z, static_cast<int>(known));
  const Tensor is_origin = (z.re == 0) & (z.im == 0);
  const Z power = Exp(Times(Log({where(is_origin, 1, z.re), z.im}), w));
  const Z at_origin = PowerAtOrigin({where(is_origin, z.re, 1), where(is_origin, z.im, 0)}, w);
  return {where(is_origin, at_origin.re, power.re), where(is_origin, at_origin.im, power.im)};
}

Z Elementary(Op op, const Z& z) {
  using std::numbers::ln2, std::numbers::log10e, std::numbers::log2e;
  switch (op) {
    case Op::kNegate: return Negated(z);
    case Op::kSign: {
      const Tensor size = hypot(z.re, z.im), divisor = where(size == 0, HUGE_VAL, size);
      return {z.re / divisor, z.im / divisor};
    }
    case Op::kSqrt: return Sqrt(z);
    case Op::kExp: return Exp(z);
    case Op::kExp2: return Exp(Scaled(z, ln2));
    case Op::kExpm1: return {expm1(z.re) * cos(z.im) - 2 * square(sin(0.5 * z.im)), Exp(z).im};
    case Op::kLog: return Log(z);
    case Op::kLog2: return Scaled(Log(z), log2e);
    case Op::kLog10: return Scaled(Log(z), log10e);
    case Op::kLog1p: return Log1p(z);
    case Op::kSinh: return Sinh(z);
    case Op::kCosh: return Cosh(z);
    case Op::kTanh: return Tanh(z);
    case Op::kSin: return Swapped(Sinh(Swapped(z)));
    case Op::kCos: return Cosh({-z.im, z.re});
    case Op::kTan: return Swapped(Tanh(Swapped(z)));
    case Op::kAsin: return Asin(z);
    case Op::kAcos: return Acos(z);
    case Op::kAtan: return Swapped(Atanh(Swapped(z)));
    case Op::kAsinh: return Swapped(Asin(Swapped(z)));
    case Op::kAcosh: return Acosh(z);
    case Op::kAtanh: return Atanh(z);
    case Op::kSigmoid: {
      const Z decayed = Exp(Negated(z));
      return Reciprocal({1 + decayed.re, decayed.im});
    }
    default: graph::FailForComplex(kernels::ComplexOf(DTypeOf(z.re)));
  }
}

}  // namespace

Tensor OfComplex(Op op, const Operand& a, const Operand& b, DType dtype) {
  const Z x = PartsIn(a, dtype), y = PartsIn(b, dtype);
  switch (op) {
    case Op::kAdd:
      return Joined({x.re + y.re, !x.im.defined() ? y.im : !y.im.defined() ? x.im : x.im + y.im});
    case Op::kSubtract:
      return Joined({x.re - y.re, !y.im.defined() ? x.im : WithZeros(x).im - y.im});
    case Op::kMultiply: return Joined(Times(x, y));
    case Op::kDivide: return Joined(Over(x, y));
    case Op::kPow: return Joined(Power(WithZeros(x), y, b.number()));
    case Op::kEqual: return (x.re == y.re) & (WithZeros(x).im == WithZeros(y).im);
    case Op::kNotEqual: return (x.re != y.re) | (WithZeros(x).im != WithZeros(y).im);
    default: graph::FailForComplex(dtype);
  }
}

Tensor OfComplex(Op op, const Tensor& z) {
  const Z parts = Parted(z);
  return op == Op::kAbs ? hypot(parts.re, parts.im) : Joined(Elementary(op, parts));
}

Tensor ComplexProduct(const Operand& a, const Operand& b, DType dtype,
                      const std::function<Tensor(const Tensor&, const Tensor&)>& times) {
  const graph::Override as_they_are(graph::modes.autocast, {});
  return Joined(Times(PartsIn(a, dtype), PartsIn(b, dtype), times));
}

}  // namespace internal

using namespace internal;

Tensor complex(Operand real, Operand imaginary) {
  const Call call("complex", real, imaginary);
  const DType lane = kernels::LaneOf(FloatFor(RequireReal(ResultType(real, imaginary))));
  return Joined({Convert(real, lane), Convert(imaginary, lane)});
}

Tensor real(Input x) {
  const Call call("real", x);
  return IsComplex(DTypeOf(x)) ? Parted(x.tensor()).re : x.tensor();
}

Tensor imag(Input x) {
  const Call call("imag", x);
  return IsComplex(DTypeOf(x)) ? Parted(x.tensor()).im : zeros_like(x);
}

Tensor conj(Input x) {
  const Call call("conj", x);
  if (!IsComplex(DTypeOf(x))) return x.tensor();
  const auto [re, im] = Parted(x.tensor());
  return Joined({re, -im});
}

Tensor angle(Input x) {
  const Call call("angle", x);
  if (IsComplex(DTypeOf(x))) return AngleOf(Parted(x.tensor()));
  return InFloatLanes(x, [](const Tensor& y) { return AngleOf(WithZeros({y})); });
}

}  // namespace lull
