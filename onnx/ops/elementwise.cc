#include <cmath>

#include "onnx/ops/ops.h"

namespace lull::onnx::detail {
namespace {

using UnaryOp = Tensor (*)(Input);
using BinaryOp = Tensor (*)(Operand, Operand);

OpDefinition Unary(UnaryOp op, HostFunction on_host = nullptr) {
  return Plain(1, 1, [=](const Inputs& x) {
    const Value known = x[0].known() != nullptr ? OnHost({x[0]}, x[0].dtype(), on_host) : Value();
    return known.defined() ? known : op(x.tensor(0));
  });
}

Value Combined(const Value& a, const Value& b, BinaryOp op, HostFunction on_host,
               bool compares = false) {
  if (a.known() == nullptr || b.known() == nullptr) return op(Weak(a), Weak(b));
  const Value known = OnHost({a, b}, compares ? boolean : a.dtype(), on_host);
  return known.defined() ? known : op(a.tensor(), b.tensor());
}

OpDefinition Binary(BinaryOp op, HostFunction on_host = nullptr, bool compares = false) {
  return Plain(2, 2, [=](const Inputs& x) { return Combined(x[0], x[1], op, on_host, compares); });
}

OpDefinition Comparison(BinaryOp op, HostFunction on_host) {
  return Binary(op, on_host, /*compares=*/true);
}

Value Folded(const Inputs& x, BinaryOp op, HostFunction on_host) {
  Value total = x[0];
  for (size_t i = 1; i < x.size(); ++i) total = Combined(total, x[i], op, on_host);
  return total;
}

OpDefinition Variadic(BinaryOp op, HostFunction on_host) {
  return Plain(1, kAnyNumber, [=](const Inputs& x) { return Folded(x, op, on_host); });
}

Tensor TruncatedQuotient(Operand a, Operand b) {
  const Tensor down = floor_divide(a, b);
  return where((down < 0) & (down * b != a), down + 1, down);
}

// As in C, it has the sign of the dividend.
Tensor TruncatedRemainder(const Tensor& a, const Tensor& b) {
  if (IsInteger(a.dtype())) return a - TruncatedQuotient(a, b) * b;
  const Tensor size = abs(a) % abs(b);
  return where(a < 0, -size, size);
}

Value Divide(const Inputs& x) {
  return Combined(x[0], x[1], IsInteger(x[0].dtype()) ? TruncatedQuotient : BinaryOp(operator/),
                  [](const Exact* e) { return e[0] / e[1]; });
}

Action BuildMod(Builder& node) {
  return [truncates = node.Flag("fmod")](const Inputs& x) {
    if (!truncates) {
      return Combined(x[0], x[1], operator%, [](const Exact* e) {
        const Exact rest = std::fmod(e[0], e[1]);
        return rest != 0 && (rest < 0) != (e[1] < 0) ? rest + e[1] : rest;
      });
    }
    const Value known =
        OnHost({x[0], x[1]}, x[0].dtype(), [](const Exact* e) { return std::fmod(e[0], e[1]); });
    return known.defined() ? known : TruncatedRemainder(x.tensor(0), x.tensor(1));
  };
}

Value Power(const Inputs& x) {
  const DType dtype = x[0].dtype();
  const Value known =
      OnHost({x[0], x[1]}, dtype, [](const Exact* e) { return std::pow(e[0], e[1]); });
  if (known.defined()) return known;
  const bool widens = !IsFloat(dtype) && IsFloat(x[1].dtype());
  return pow(x.tensor(0).to(widens ? f64 : dtype), Weak(x[1])).to(dtype);
}

Value Converted(const Value& x, DType dtype) {
  if (x.dtype() == dtype) return x;
  const Value known = OnHost({x}, dtype, [](const Exact* e) { return e[0]; });
  return known.defined() ? known : x.tensor().to(dtype);
}

Action BuildCast(Builder& node) {
  node.Ignore({"saturate", "round_mode"});
  if (!node.Has("to")) node.Refuse("without to");
  return [to = node.Type("to").value_or(f32)](const Inputs& x) { return Converted(x[0], to); };
}

Action BuildCastLike(Builder& node) {
  node.Ignore({"saturate", "round_mode"});
  return [](const Inputs& x) { return Converted(x[0], x[1].dtype()); };
}

Value Select(const Inputs& x) {
  const Value known =
      OnHost({x[0], x[1], x[2]}, x[1].dtype(), [](const Exact* e) { return e[e[0] != 0 ? 1 : 2]; });
  if (known.defined()) return known;
  return x[1].is_number() && x[2].is_number() ? where(x.tensor(0), x.tensor(1), x.tensor(2))
                                              : where(x.tensor(0), Weak(x[1]), Weak(x[2]));
}

Action BuildClip(Builder& node) {
  const auto bound = [&](const char* name) {
    return node.opset() < 11 && node.Has(name) ? Value::Scalar(node.Float(name, 0), f32) : Value();
  };
  return [old_low = bound("min"), old_high = bound("max")](const Inputs& x) -> Value {
    const Value &low = x[1].defined() ? x[1] : old_low, &high = x[2].defined() ? x[2] : old_high;
    if (x[0].known() == nullptr && low.is_number() && high.is_number() &&
        low.number() <= high.number())
      return clip(x.tensor(0), Weak(low), Weak(high));
    const Value raised = low.defined() ? Combined(x[0], low, maximum, Larger) : x[0];
    return high.defined() ? Combined(raised, high, minimum, Smaller) : raised;
  };
}

Action BuildIsInf(Builder& node) {
  return [low = node.Flag("detect_negative", true),
          high = node.Flag("detect_positive", true)](const Inputs& x) {
    const Tensor y = x.tensor(0);
    return isinf(y) & (((y < 0) & low) | ((y > 0) & high));
  };
}

Action BuildBitShift(Builder& node) {
  const BinaryOp op = node.Choice("direction", {"LEFT", "RIGHT"}) == 0 ? left_shift : right_shift;
  return [op](const Inputs& x) { return Combined(x[0], x[1], op, nullptr); };
}

Exact Plus(const Exact* e) { return e[0] + e[1]; }

}  // namespace

void AddElementwiseOps(OpTable& ops) {
  using E = const Exact*;
  ops.insert({
      {"Abs", Unary(abs, [](E e) { return std::abs(e[0]); })},
      {"Neg", Unary(operator-, [](E e) { return -e[0]; })},
      {"Floor", Unary(floor, [](E e) { return std::floor(e[0]); })},
      {"Ceil", Unary(ceil, [](E e) { return std::ceil(e[0]); })},
      {"Round", Unary(round, [](E e) { return std::nearbyint(e[0]); })},
      {"Sqrt", Unary(sqrt, [](E e) { return std::sqrt(e[0]); })},
      {"Reciprocal", Unary([](Input x) { return 1 / x; }, [](E e) { return 1 / e[0]; })},
      {"Not", Unary(operator~, [](E e) -> Exact { return e[0] == 0; })},
      {"BitwiseNot", Unary(operator~)},
      {"Sign", Unary(sign)},
      {"Exp", Unary(exp)},
      {"Log", Unary(log)},
      {"Erf", Unary(erf)},
      {"Sin", Unary(sin)},
      {"Cos", Unary(cos)},
      {"Tan", Unary(tan)},
      {"Asin", Unary(asin)},
      {"Acos", Unary(acos)},
      {"Atan", Unary(atan)},
      {"Sinh", Unary(sinh)},
      {"Cosh", Unary(cosh)},
      {"Tanh", Unary(tanh)},
      {"Asinh", Unary(asinh)},
      {"Acosh", Unary(acosh)},
      {"Atanh", Unary(atanh)},
      {"IsNaN", Unary(isnan)},
      {"IsInf", {1, 1, BuildIsInf}},

      {"Add", Binary(operator+, Plus)},
      {"Sub", Binary(operator-, [](E e) { return e[0] - e[1]; })},
      {"Mul", Binary(operator*, [](E e) { return e[0] * e[1]; })},
      {"Div", Plain(2, 2, Divide)},
      {"Mod", {2, 2, BuildMod}},
      {"Pow", Plain(2, 2, Power)},
      {"And", Binary(operator&, [](E e) { return e[0] * e[1]; })},
      {"Or", Binary(operator|, Plus)},
      {"Xor", Binary(operator^, [](E e) { return e[0] - e[1]; })},
      {"BitwiseAnd", Binary(operator&)},
      {"BitwiseOr", Binary(operator|)},
      {"BitwiseXor", Binary(operator^)},
      {"BitShift", {2, 2, BuildBitShift}},
      {"Equal", Comparison(operator==, [](E e) -> Exact { return e[0] == e[1]; })},
      {"Less", Comparison(operator<, [](E e) -> Exact { return e[0] < e[1]; })},
      {"LessOrEqual", Comparison(operator<=, [](E e) -> Exact { return e[0] <= e[1]; })},
      {"Greater", Comparison(operator>, [](E e) -> Exact { return e[0] > e[1]; })},
      {"GreaterOrEqual", Comparison(operator>=, [](E e) -> Exact { return e[0] >= e[1]; })},

      {"Sum", Variadic(operator+, Plus)},
      {"Max", Variadic(maximum, Larger)},
      {"Min", Variadic(minimum, Smaller)},
      {"Mean",
       Plain(1, kAnyNumber,
             [](const Inputs& x) { return Folded(x, operator+, Plus).tensor() / x.size(); })},
      {"Where", Plain(3, 3, Select)},
      {"Clip", {1, 3, BuildClip}},
      {"Cast", {1, 1, BuildCast}},
      {"CastLike", {2, 2, BuildCastLike}},
  });
}

}  // namespace lull::onnx::detail
