#include <cmath>
#include <limits>
#include <variant>

#include "imperative/core/host_numbers.h"
#include "imperative/core/promotion.h"
#include "imperative/core/record.h"
#include "imperative/ops/complex_math.h"
#include "imperative/ops/sparse_math.h"
#include "lull/convolution.h"
#include "lull/runtime.h"

namespace lull {

using namespace internal;

namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

// An operand's node in the given type, with no new reference if it has that type already.
class Converted {
 public:
  Converted(const Operand& operand, DType dtype) : node_(Access::node(operand.tensor())) {
    if (node_ != nullptr && node_->type.dtype == dtype) return;
    converted_ = Convert(operand, dtype);
    node_ = NodeOf(converted_);
  }
  Node* get() const { return node_; }

 private:
  Node* node_;
  Tensor converted_;
};

Tensor Binary(Op op, const Operand& a, const Operand& b, DType dtype) {
  if (IsComplex(dtype)) [[unlikely]]
    return OfComplex(op, a, b, dtype);
  return Apply(op, {Converted(a, dtype).get(), Converted(b, dtype).get()});
}

// As in PyTorch, an operand that releases its type is not rounded to a 16-bit float first, and a
// number wraps as an integer does.
Tensor Arithmetic(Op op, const Operand& a, const Operand& b, DType dtype) {
  if (dtype == f16 || dtype == bf16) {
    const auto type_for = [dtype](const Operand& x, const Operand& other) {
      const bool releases =
          x.number() || (ShapeOf(x.tensor()).rank() == 0 && DTypeOf(x.tensor()) != dtype);
      return releases && !other.number() && DTypeOf(other.tensor()) == dtype ? f32 : dtype;
    };
    return Apply(op, {Converted(a, type_for(a, b)).get(), Converted(b, type_for(b, a)).get()});
  }
  if (dtype == f32 && IsMadeOfNumbers(a) && IsMadeOfNumbers(b)) [[unlikely]]
    return ApplyToNumbers(op, {Converted(a, f32).get(), Converted(b, f32).get()}, a, b);
  if (a.number().has_value() == b.number().has_value()) return Binary(op, a, b, dtype);
  const auto& number = a.number() ? a.number() : b.number();
  if (IsInteger(dtype) && !Fits(number.value(), dtype)) return Cast(Binary(op, a, b, i64), dtype);
  return Binary(op, a, b, dtype);
}

// Two floats of one type and shape need no promotion and no inference, nor do an array of f32 or
// f64 and a number. Undefined for any others.
[[gnu::always_inline]] inline Tensor OfAlike(Op op, const Operand& a, const Operand& b) {
  Node* const x = Access::node(a.tensor());
  Node* const y = Access::node(b.tensor());
  if (x != nullptr && y != nullptr)
    return IsFloat(x->type.dtype) && x->type == y->type ? Wrap(graph::RecordLike(op, x, y, x->type))
                                                        : Tensor();
  Node* const array = x != nullptr ? x : y;
  const std::optional<Scalar>& number = (x != nullptr ? b : a).number();
  if (array == nullptr || !number || (array->type.dtype != f32 && array->type.dtype != f64) ||
      IsMadeOfNumbers(x != nullptr ? a : b))
    return {};
  const Handle scalar =
      graph::RecordScalar(array->type.dtype, ScalarBits(*number, array->type.dtype));
  return Wrap(graph::RecordLike(op, x != nullptr ? x : scalar.get(),
                                y != nullptr ? y : scalar.get(), array->type));
}

// Whether the product selects from x, as a where would.
bool Masks(const Operand& mask, const Operand& x) {
  return !mask.number() && DTypeOf(mask.tensor()) == boolean && !IsMadeOfNumbers(x);
}

Tensor Compare(const char* name, Op op, const Operand& a, const Operand& b) {
  const Call call(name, a, b);
  DType dtype = ResultType(a, b);
  // In a register true is -1, which would sort before false.
  if (dtype == boolean) dtype = u8;
  // So that an integer outside the other side's range still compares as the number that it is.
  for (const Operand* side : {&a, &b}) {
    if (!IsInteger(dtype)) break;
    dtype = !side->number()                ? Promote(dtype, DTypeOf(side->tensor()))
            : Fits(*side->number(), dtype) ? dtype
                                           : i64;
  }
  return Binary(op, a, b, dtype);
}

DType Numeric(DType dtype) {
  if (dtype == boolean) Fail<ShapeError>("it needs numbers, but the type is ", dtype);
  return dtype;
}

DType Bits(DType dtype) {
  if (IsFloat(dtype)) Fail<ShapeError>("it needs integers or booleans, but the type is ", dtype);
  return dtype;
}

Tensor Bitwise(const char* name, Op op, const Operand& a, const Operand& b) {
  const Call call(name, a, b);
  return Arithmetic(op, a, b, Bits(ResultType(a, b)));
}

Tensor ShiftBits(const char* name, Op op, const Operand& x, const Operand& bits) {
  const Call call(name, x, bits);
  const DType dtype = ResultType(x, bits);
  if (!IsInteger(dtype)) Fail<ShapeError>("it needs integers, but the type is ", dtype);
  return Binary(op, x, bits, dtype);
}

Tensor Divide(const char* name, Op op, const Operand& a, const Operand& b) {
  const Call call(name, a, b);
  const DType dtype = RequireReal(Numeric(ResultType(a, b)));
  const bool safe = b.number() && std::visit([](auto number) { return number != 0; }, *b.number());
  if (IsFloat(dtype) || safe) return Binary(op, a, b, dtype);
  const Tensor divisor = Convert(b, dtype);
  const auto describe = [](int64_t, int64_t) { return "integer division by zero"; };
  return Binary(op, a, Checked(divisor, divisor == 0, describe), dtype);
}

Tensor OnFloats(const char* name, Op op, const Input& x) {
  const Call call(name, x);
  if (IsComplex(DTypeOf(x))) [[unlikely]]
    return OfComplex(op, x.tensor());
  return Wrap(graph::RecordLike(op, Converted(x, FloatFor(DTypeOf(x))).get()));
}

// For an op that changes nothing in the types that `applies` rejects.
Tensor OnlyIf(bool (*applies)(DType), const char* name, Op op, const Input& x) {
  const Call call(name, x);
  if (IsComplex(DTypeOf(x))) [[unlikely]]
    return OfComplex(op, x.tensor());
  return applies(DTypeOf(x)) ? Apply(op, {NodeOf(x)}) : x.tensor();
}

bool IsSigned(DType dtype) { return dtype != boolean && dtype != u8; }

// The common exponents, without the math library. Undefined for the rest.
Tensor SimplePower(const Tensor& x, double exponent) {
  if (exponent == 2) return x * x;
  if (exponent == -1) return 1 / x;
  if (exponent == 3) return InFloatLanes(x, [](const Tensor& y) { return y * y * y; });
  // Unlike sqrt, pow gives -0 and -inf a positive root.
  if (exponent == 0.5) return where(x == -kInfinity, kInfinity, sqrt(x) + 0.0);
  return {};
}

}  // namespace

Tensor operator+(Operand a, Operand b) {
  const Call call("operator+", a, b);
  if (IsSparse(a)) [[unlikely]] {
    if (Tensor sparse = SparseSum(operator+, a, b); sparse.defined()) return sparse;
  }
  if (Tensor y = OfAlike(Op::kAdd, a, b); y.defined()) return y;
  const DType dtype = ResultType(a, b);
  return Arithmetic(dtype == boolean ? Op::kOr : Op::kAdd, a, b, dtype);
}

Tensor operator-(Operand a, Operand b) {
  const Call call("operator-", a, b);
  if (IsSparse(a)) [[unlikely]] {
    if (Tensor sparse = SparseSum(operator-, a, b); sparse.defined()) return sparse;
  }
  if (Tensor y = OfAlike(Op::kSubtract, a, b); y.defined()) return y;
  return Arithmetic(Op::kSubtract, a, b, Numeric(ResultType(a, b)));
}

Tensor operator*(Operand a, Operand b) {
  const Call call("operator*", a, b);
  if (IsSparse(a) || IsSparse(b)) [[unlikely]] {
    if (Tensor sparse = IsSparse(a) ? SparseScaled(operator*, a, b) : SparseScaled(operator*, b, a);
        sparse.defined())
      return sparse;
  }
  if (Tensor y = OfAlike(Op::kMultiply, a, b); y.defined()) return y;
  const DType dtype = ResultType(a, b);
  if (IsFloat(dtype) && Masks(b, a)) return Binary(Op::kMask, a, b, dtype);
  if (IsFloat(dtype) && Masks(a, b)) return Binary(Op::kMask, b, a, dtype);
  if (IsComplex(dtype) && (Masks(a, b) || Masks(b, a))) [[unlikely]]
    return Masks(a, b) ? where(a.tensor(), b, 0) : where(b.tensor(), a, 0);
  return Arithmetic(dtype == boolean ? Op::kAnd : Op::kMultiply, a, b, dtype);
}

Tensor operator/(Operand a, Operand b) {
  const Call call("operator/", a, b);
  if (IsSparse(a)) [[unlikely]] {
    if (Tensor sparse = SparseScaled(operator/, a, b); sparse.defined()) return sparse;
  }
  if (Tensor y = OfAlike(Op::kDivide, a, b); y.defined()) return y;
  return Arithmetic(Op::kDivide, a, b, InexactFor(ResultType(a, b)));
}

Tensor operator-(Input x) {
  const Call call("operator-", x);
  if (IsComplex(Numeric(DTypeOf(x)))) return OfComplex(Op::kNegate, x.tensor());
  if (SparseOf(NodeOf(x)) != nullptr) return SparseScaled(operator*, x.tensor(), -1);
  if (NumbersOf(NodeOf(x)) != nullptr) return ApplyToNumbers(Op::kNegate, {NodeOf(x)}, x, x);
  return Apply(Op::kNegate, {NodeOf(x)});
}

Tensor operator%(Operand a, Operand b) { return Divide("operator%", Op::kModulo, a, b); }
Tensor floor_divide(Operand a, Operand b) { return Divide("floor_divide", Op::kFloorDivide, a, b); }

Tensor operator==(Operand a, Operand b) { return Compare("operator==", Op::kEqual, a, b); }
Tensor operator!=(Operand a, Operand b) { return Compare("operator!=", Op::kNotEqual, a, b); }
Tensor operator<(Operand a, Operand b) { return Compare("operator<", Op::kLess, a, b); }
Tensor operator<=(Operand a, Operand b) { return Compare("operator<=", Op::kLessEqual, a, b); }
Tensor operator>(Operand a, Operand b) { return Compare("operator>", Op::kLess, b, a); }
Tensor operator>=(Operand a, Operand b) { return Compare("operator>=", Op::kLessEqual, b, a); }

Tensor operator&(Operand a, Operand b) { return Bitwise("operator&", Op::kAnd, a, b); }
Tensor operator|(Operand a, Operand b) { return Bitwise("operator|", Op::kOr, a, b); }
Tensor operator^(Operand a, Operand b) { return Bitwise("operator^", Op::kXor, a, b); }

Tensor left_shift(Operand x, Operand bits) {
  return ShiftBits("left_shift", Op::kLeftShift, x, bits);
}
Tensor right_shift(Operand x, Operand bits) {
  return ShiftBits("right_shift", Op::kRightShift, x, bits);
}

Tensor operator~(Input x) {
  const Call call("operator~", x);
  Bits(DTypeOf(x));
  return Apply(Op::kNot, {NodeOf(x)});
}

Tensor& operator+=(Tensor& a, Operand b) { return a = Operand(a, b.location()) + b; }
Tensor& operator-=(Tensor& a, Operand b) { return a = Operand(a, b.location()) - b; }
Tensor& operator*=(Tensor& a, Operand b) { return a = Operand(a, b.location()) * b; }
Tensor& operator/=(Tensor& a, Operand b) { return a = Operand(a, b.location()) / b; }

Tensor abs(Input x) { return OnlyIf(IsSigned, "abs", Op::kAbs, x); }
Tensor relu(Input x) { return OnlyIf(IsSigned, "relu", Op::kRelu, x); }
Tensor floor(Input x) { return OnlyIf(IsFloat, "floor", Op::kFloor, x); }
Tensor ceil(Input x) { return OnlyIf(IsFloat, "ceil", Op::kCeil, x); }
Tensor trunc(Input x) { return OnlyIf(IsFloat, "trunc", Op::kTrunc, x); }
Tensor round(Input x) { return OnlyIf(IsFloat, "round", Op::kRound, x); }

Tensor sign(Input x) {
  return OnlyIf([](DType dtype) { return dtype != boolean; }, "sign", Op::kSign, x);
}

Tensor square(Input x) {
  const Call call("square", x);
  return x * x;
}

Tensor sqrt(Input x) { return OnFloats("sqrt", Op::kSqrt, x); }
Tensor exp(Input x) { return OnFloats("exp", Op::kExp, x); }
Tensor exp2(Input x) { return OnFloats("exp2", Op::kExp2, x); }
Tensor expm1(Input x) { return OnFloats("expm1", Op::kExpm1, x); }
Tensor log(Input x) { return OnFloats("log", Op::kLog, x); }
Tensor log2(Input x) { return OnFloats("log2", Op::kLog2, x); }
Tensor log10(Input x) { return OnFloats("log10", Op::kLog10, x); }
Tensor log1p(Input x) { return OnFloats("log1p", Op::kLog1p, x); }
Tensor sin(Input x) { return OnFloats("sin", Op::kSin, x); }
Tensor cos(Input x) { return OnFloats("cos", Op::kCos, x); }
Tensor tan(Input x) { return OnFloats("tan", Op::kTan, x); }
Tensor asin(Input x) { return OnFloats("asin", Op::kAsin, x); }
Tensor acos(Input x) { return OnFloats("acos", Op::kAcos, x); }
Tensor atan(Input x) { return OnFloats("atan", Op::kAtan, x); }
Tensor sinh(Input x) { return OnFloats("sinh", Op::kSinh, x); }
Tensor cosh(Input x) { return OnFloats("cosh", Op::kCosh, x); }
Tensor tanh(Input x) { return OnFloats("tanh", Op::kTanh, x); }
Tensor asinh(Input x) { return OnFloats("asinh", Op::kAsinh, x); }
Tensor acosh(Input x) { return OnFloats("acosh", Op::kAcosh, x); }
Tensor atanh(Input x) { return OnFloats("atanh", Op::kAtanh, x); }
Tensor erf(Input x) { return OnFloats("erf", Op::kErf, x); }
Tensor sigmoid(Input x) { return OnFloats("sigmoid", Op::kSigmoid, x); }

Tensor rsqrt(Input x) {
  const Call call("rsqrt", x);
  if (IsComplex(DTypeOf(x))) return 1 / sqrt(x);
  return InFloatLanes(x, [](const Tensor& y) { return 1 / sqrt(y); });
}

Tensor atan2(Operand y, Operand x) {
  const Call call("atan2", y, x);
  return Binary(Op::kAtan2, y, x, FloatFor(ResultType(y, x)));
}

Tensor hypot(Operand a, Operand b) {
  const Call call("hypot", a, b);
  return Binary(Op::kHypot, a, b, FloatFor(ResultType(a, b)));
}

Tensor isnan(Input x) {
  const Call call("isnan", x);
  return x != x;
}

Tensor isinf(Input x) {
  const Call call("isinf", x);
  if (IsComplex(DTypeOf(x))) return isinf(real(x)) | isinf(imag(x));
  return IsFloat(DTypeOf(x)) ? abs(x) == kInfinity : zeros(ShapeOf(x), boolean);
}

Tensor isfinite(Input x) {
  const Call call("isfinite", x);
  if (IsComplex(DTypeOf(x))) return isfinite(real(x)) & isfinite(imag(x));
  return IsFloat(DTypeOf(x)) ? abs(x) < kInfinity : ones(ShapeOf(x), boolean);
}

Tensor pow(Operand base, Operand exponent) {
  const Call call("pow", base, exponent);
  const DType dtype = Numeric(ResultType(base, exponent));
  if (IsComplex(dtype)) return OfComplex(Op::kPow, base, exponent, dtype);
  const double power = std::visit([](auto number) { return static_cast<double>(number); },
                                  exponent.number().value_or(std::nan("")));
  if (IsFloat(dtype)) {
    const Tensor simple = SimplePower(Convert(base, dtype), power);
    return simple.defined() ? simple : Arithmetic(Op::kPow, base, exponent, dtype);
  }
  if (power >= 0) return Arithmetic(Op::kPow, base, exponent, dtype);
  const Tensor powers = Convert(exponent, i64);
  const auto describe = [](int64_t bad, int64_t) {
    return graph::Text("an integer cannot be raised to the negative power ", bad);
  };
  return Cast(Binary(Op::kPow, base, Checked(powers, powers < 0, describe), i64), dtype);
}

Tensor maximum(Operand a, Operand b) {
  const Call call("maximum", a, b);
  const DType dtype = ResultType(a, b);
  return Binary(dtype == boolean ? Op::kOr : Op::kMaximum, a, b, dtype);
}

Tensor minimum(Operand a, Operand b) {
  const Call call("minimum", a, b);
  const DType dtype = ResultType(a, b);
  return Binary(dtype == boolean ? Op::kAnd : Op::kMinimum, a, b, dtype);
}

// Not maximum and minimum, which would halve the gradient at the bounds.
Tensor clip(Input x, Operand low, Operand high) {
  const Call call("clip", x);
  const DType dtype = DTypeOf(x);
  const auto is_plain = [](const Operand& bound) {
    const double* real = bound.number() ? std::get_if<double>(&*bound.number()) : nullptr;
    return bound.number() && (real == nullptr || !std::isnan(*real));
  };
  if (kernels::IsFloat(dtype) && !IsMadeOfNumbers(x) && is_plain(low) && is_plain(high))
    return Binary(Op::kAtMost, Binary(Op::kAtLeast, x, low, dtype), high, dtype);
  const Tensor raised = where((x >= low) | isnan(x), x, low);
  return where((raised <= high) | isnan(raised), raised, high);
}

Tensor where(Input condition, Operand a, Operand b) {
  const Call call("where", condition);
  const DType dtype = ResultType(a, b);
  if (IsComplex(dtype)) [[unlikely]] {
    const ComplexParts x = Parted(Convert(a, dtype)), y = Parted(Convert(b, dtype));
    return Joined({where(condition, x.re, y.re), where(condition, x.im, y.im)});
  }
  const Converted flags(condition, boolean), first(a, dtype), second(b, dtype);
  const auto inputs = {flags.get(), first.get(), second.get()};
  const bool of_numbers = dtype == f32 && IsMadeOfNumbers(a) && IsMadeOfNumbers(b);
  return of_numbers ? ApplyToNumbers(Op::kWhere, inputs, a, b) : Apply(Op::kWhere, inputs);
}

}  // namespace lull
