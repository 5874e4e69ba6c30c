// Elementwise ops and reductions.
#include <numbers>
#include <utility>

#include "onnx/export/primitives.h"

namespace lull::onnx::detail {
namespace {

using Rule = ExportRules::mapped_type;

Rule OfOne(std::function<Wire(Wire)> function) {
  return [function = std::move(function)](const Primitive& x) { return function(InLanes(x[0])); };
}

Rule OfTwo(std::function<Wire(Wire, Wire)> function) {
  return [function = std::move(function)](const Primitive& x) {
    return function(InLanes(x[0]), InLanes(x[1]));
  };
}

Rule Comparing(const char* op) {
  return OfTwo([op](Wire a, Wire b) { return Emit(op, {a, b}, {}, boolean); });
}

Rule OfBits(const char* logical, const char* bitwise) {
  return [=](const Primitive& x) {
    return Emit(x.op.dtype == boolean ? logical : bitwise,
                x.op.operands.size() == 1 ? Wires{x[0]} : Wires{x[0], x[1]});
  };
}

Wire IsSmall(Wire x) { return Emit("Abs", {x}) < x.Like(0.5); }

Wire Log1p(Wire x) {
  return Choose(IsSmall(x), x.Like(2) * Emit("Atanh", {x / (x + x.Like(2))}),
                Emit("Log", {x + x.Like(1)}));
}

Wire Expm1(Wire x) {
  const Wire power = Emit("Exp", {x});
  return Choose(IsSmall(x), Emit("Tanh", {x * x.Like(0.5)}) * (power + x.Like(1)),
                power - x.Like(1));
}

Wire Atan2(Wire y, Wire x) {
  const Wire zero = x.Like(0),
             angle = Emit("Atan",
                          {Choose(IsEqual(y, zero), zero, y / Choose(IsEqual(x, zero), zero, x))});
  return Choose(x < zero,
                angle + Choose(y < zero, x.Like(-std::numbers::pi), x.Like(std::numbers::pi)),
                angle);
}

// With the divisor's sign.
Wire Remainder(Wire a, Wire b) {
  if (!IsFloat(a.dtype)) return Emit("Mod", {a, b});
  const Wire rest = Emit("Mod", {a, b}, {IntAttribute("fmod", 1)});
  return Choose(Emit("Sign", {rest}) * b < a.Like(0), rest + b, rest);
}

// Any factor serves that brings x into range.
Wire Rescaling(Wire x) {
  const auto within = [x](double limit) {
    return Emit("Clip", {x, x.Like(1 / limit), x.Like(limit)});
  };
  return within(0x1p16) / within(x.dtype == f32 ? 0x1p126 : 0x1p1022);
}

Wire FlooredQuotient(Wire a, Wire b) {
  if (IsFloat(a.dtype)) return Emit("Round", {(a - Remainder(a, b)) / b});
  const Wire quotient = a / b, rest = a - quotient * b;
  return Choose(Emit("Sign", {rest}) * Emit("Sign", {b}) < a.Like(0), quotient - a.Like(1),
                quotient);
}

Wire Hypot(Wire a, Wire b) {
  const Wire scale = Rescaling(Emit("Max", {Emit("Abs", {a}), Emit("Abs", {b})}));
  return Emit("Sqrt", {a * scale * (a * scale) + b * scale * (b * scale)}) / scale;
}

// ONNX has only erf, and 1 less that has no tail. GELU does not need one.
Wire Erfc(const Primitive& x) {
  if (x.op.call == "erfc" || x.op.call == "ndtr") Fail<ValueError>("it has no erfc");
  return x[0].Like(1) - Emit("Erf", {x[0]});
}

Rule Reducing(const char* op) {
  return [op](const Primitive& x) {
    const Ints& axes = x.op.attributes.at("axes");
    if (axes.empty()) return x[0];
    // argmax takes the low half of this maximum's complement.
    if (x.operand(0).name == "rank") {
      const Wire place = Emit("ArgMax", {x.values[x.operand(0).operands[0]]},
                              {IntAttribute("axis", axes[0])}, i64);
      return place.Like(-1) - place;
    }
    return Emit(op, {x[0], x.graph.List(axes)});
  };
}

Wire Cumsum(const Primitive& x) {
  return Emit("CumSum", {x[0], x.graph.Scalar(static_cast<double>(x.attribute("axis")), i64)},
              {IntAttribute("reverse", x.attribute("reverse"))});
}

Wire Ranking(const Primitive& x) {
  const int64_t axis = x.attribute("axis");
  const bool is_falling = x.op.attributes.contains("reverse") && x.attribute("reverse") != 0;
  return Emit("TopK", {x[0], x.Size(x.op.shape[axis])},
              {IntAttribute("axis", axis), IntAttribute("largest", is_falling ? 1 : 0)}, i64, 2);
}

}  // namespace

void AddArithmeticRules(ExportRules& rules) {
  const std::map<std::string, const char*> of_one = {
      {"negate", "Neg"},  {"abs", "Abs"},     {"sign", "Sign"},      {"floor", "Floor"},
      {"ceil", "Ceil"},   {"round", "Round"}, {"sqrt", "Sqrt"},      {"exp", "Exp"},
      {"log", "Log"},     {"sin", "Sin"},     {"cos", "Cos"},        {"tan", "Tan"},
      {"asin", "Asin"},   {"acos", "Acos"},   {"atan", "Atan"},      {"sinh", "Sinh"},
      {"cosh", "Cosh"},   {"tanh", "Tanh"},   {"asinh", "Asinh"},    {"acosh", "Acosh"},
      {"atanh", "Atanh"}, {"erf", "Erf"},     {"sigmoid", "Sigmoid"}};
  const std::map<std::string, const char*> of_two = {
      {"add", "Add"},     {"subtract", "Sub"}, {"multiply", "Mul"},
      {"divide", "Div"},  {"pow", "Pow"},      {"maximum", "Max"},
      {"minimum", "Min"}, {"at_least", "Max"}, {"at_most", "Min"}};
  for (const auto& [name, op] : of_one) rules[name] = OfOne([op](Wire x) { return Emit(op, {x}); });
  for (const auto& [name, op] : of_two)
    rules[name] = OfTwo([op](Wire a, Wire b) { return Emit(op, {a, b}); });
  rules.insert({
      {"relu", OfOne([](Wire x) {
         return IsFloat(x.dtype) ? Emit("Relu", {x}) : Emit("Max", {x, x.Like(0)});
       })},
      {"trunc",
       OfOne([](Wire x) { return Choose(x < x.Like(0), Emit("Ceil", {x}), Emit("Floor", {x})); })},
      {"rsqrt", OfOne([](Wire x) { return Emit("Reciprocal", {Emit("Sqrt", {x})}); })},
      {"exp2", OfOne([](Wire x) { return Emit("Pow", {x.Like(2), x}); })},
      {"log2", OfOne([](Wire x) { return Emit("Log", {x}) * x.Like(std::numbers::log2e); })},
      {"log10", OfOne([](Wire x) { return Emit("Log", {x}) * x.Like(std::numbers::log10e); })},
      {"erfc", Erfc},
      {"log1p", OfOne(Log1p)},
      {"expm1", OfOne(Expm1)},
      {"rescaling", OfOne(Rescaling)},
      {"hypot", OfTwo(Hypot)},
      {"atan2", OfTwo(Atan2)},
      {"modulo", OfTwo(Remainder)},
      {"floor_divide", OfTwo(FlooredQuotient)},
      {"equal", Comparing("Equal")},
      {"less", Comparing("Less")},
      {"less_equal", Comparing("LessOrEqual")},
      {"not_equal", OfTwo([](Wire a, Wire b) { return Emit("Not", {IsEqual(a, b)}); })},
      {"and", OfBits("And", "BitwiseAnd")},
      {"or", OfBits("Or", "BitwiseOr")},
      {"xor", OfBits("Xor", "BitwiseXor")},
      {"not", OfBits("Not", "BitwiseNot")},
      {"where", [](const Primitive& x) { return Choose(x[0], InLanes(x[1]), InLanes(x[2])); }},
      {"sum", Reducing("ReduceSum")},
      {"product", Reducing("ReduceProd")},
      {"max", Reducing("ReduceMax")},
      {"min", Reducing("ReduceMin")},
      {"cumsum", Cumsum},
      {"argsort", Ranking},
      {"sort",
       [](const Primitive& x) {
         return Emit("GatherElements", {x[0], Ranking(x)},
                     {IntAttribute("axis", x.attribute("axis"))});
       }},
  });
}

}  // namespace lull::onnx::detail
