// Elementwise ops: for each, its value in the vector IR, and then its partial derivatives.
#include <array>
#include <limits>
#include <numbers>

#include "graph/base/call.h"
#include "graph/base/shapes.h"
#include "graph/program/ops/batch.h"
#include "graph/program/ops/tables.h"
#include "graph/program/value.h"
#include "kernels/ir/vector_math.h"

namespace lull::graph {
namespace {

using kernels::Function;
using kernels::Opcode;
using kernels::Vector;

[[gnu::noinline]] Shape BroadcastAll(Types operands) {
  Shape joint = operands[0]->shape;
  for (const Type* operand : operands.subspan(1)) {
    std::optional<Shape> wider = Broadcast(joint, operand->shape);
    if (!wider) Fail<ShapeError>("shapes ", joint, " and ", operand->shape, " do not broadcast");
    joint = *std::move(wider);
    CheckShape(joint);
  }
  return joint;
}

// Nearly always, the operands that have axes have the same ones.
Shape JointShape(Types operands) {
  const Shape* joint = &operands[0]->shape;
  for (const Type* operand : operands.subspan(1)) {
    if (joint->rank() == 0) {
      joint = &operand->shape;
    } else if (operand->shape.rank() != 0 && operand->shape != *joint) {
      return BroadcastAll(operands);
    }
  }
  return *joint;
}

// A scalar beside a 16-bit float may be an f32, so that it is not rounded before the op.
Type InferArithmetic(Types operands, Attribute /*attribute*/) {
  const DType first = operands.front()->dtype;
  const DType last = operands.back()->dtype;
  return {JointShape(operands), first == f16 || first == bf16 ? first : last};
}

Type InferComparison(Types operands, Attribute /*attribute*/) {
  return {JointShape(operands), boolean};
}

Type InferCast(Types operands, Attribute cast) {
  return {operands[0]->shape, cast.As<CastType>().to};
}

template <Opcode kOpcode>
Vector Unary(Vectors x, Value /*y*/) {
  return Apply(kOpcode, x[0]);
}
template <Opcode kOpcode>
Vector Binary(Vectors x, Value /*y*/) {
  return Apply(kOpcode, x[0], x[1]);
}
template <Opcode kOpcode>
Vector Compare(Vectors x, Value /*y*/) {
  return ToBoolean(Apply(kOpcode, x[0], x[1]));
}
template <Function kFunction>
Vector Library(Vectors x, Value /*y*/) {
  return kernels::Call(kFunction, x.front(), x.back());
}
template <Vector (*kFunction)(Vector)>
Vector Inline(Vectors x, Value /*y*/) {
  return kFunction(x[0]);
}

Vector Sign(Vector x) {
  return Select(0 < x, x.Constant(1), Select(x < 0, x.Constant(-1), ZeroWhere(x == 0, x)));
}

Value One(Value y, int /*i*/) { return y.Constant(1); }
Value OtherFactor(Value y, int i) { return y[1 - i]; }

Value PowPartial(Value y, int i) {
  // The limits at 0, which the formulas would turn into NaN.
  const Value zero = y.Constant(0);
  if (i == 0) return Where(y[1] == 0, zero, y[1] * Emit(Op::kPow, {y[0], y[1] - 1}));
  return Where(Emit(Op::kAnd, {y[0] == 0, 0 <= y[1]}), zero, y * Emit(Op::kLog, {y[0]}));
}

// Scaled by the larger side, so that the squares neither vanish nor overflow.
Value Atan2Partial(Value y, int i) {
  const Value scale = Emit(Op::kMaximum, {Emit(Op::kAbs, {y[0]}), Emit(Op::kAbs, {y[1]})});
  const Value rise = y[0] / scale;
  const Value run = y[1] / scale;
  return (i == 0 ? run : -rise) / (rise * rise + run * run) / scale;
}

// The operands of a tie have a half each.
Value Share(Value y, int /*i*/) { return Where(y[0] == y[1], y.Constant(0.5), y.Constant(1)); }

Vector IsUnselected(Vector x) { return x.AsInteger() == x.Constant(-0.0).AsInteger(); }

Vector Rescaling(Vector x) {
  const double limit = x.lane == f32 ? 0x1p126 : 0x1p1022;
  const auto within = [](Vector power, double high) {
    return Apply(Opcode::kMin, Apply(Opcode::kMax, power, power.Constant(1 / high)),
                 power.Constant(high));
  };
  const Vector power = within(x & std::numeric_limits<double>::infinity(), limit);
  return within(power, 0x1p16) / power;
}

// A softmax ignores a shift, so the cotangents of a row add up to zero. Where one element takes
// most of the weight, its own is a difference that cancels, and the sum of the others is more
// accurate.
Value PullShift(Value y, Value cotangent, int /*i*/) {
  const AxisSet axes{y.shape().rank() + y.Attr<Axis>().axis};
  const Value leads = y == 0;
  const Value dominates = Emit(Op::kSum, {Emit(Op::kExp, {y})}, axes) < 2;
  const Value others = Emit(Op::kSum, {Where(leads, y.Constant(0), cotangent)}, axes);
  return Where(Emit(Op::kAnd, {leads, dominates}), -others, cotangent);
}

Value Bell(Value x) { return 2 * std::numbers::inv_sqrtpi * Emit(Op::kExp, {-(x * x)}); }

// 1 / sqrt(1 - x^2), factored to stay accurate near 1.
Value AsinPartial(Value y, int /*i*/) { return 1 / Emit(Op::kSqrt, {(1 - y[0]) * (1 + y[0])}); }

constexpr OpRules Elementwise(Op op, const char* name, Vector (*lower)(Vectors, Value),
                              Value (*partial)(Value, int),
                              Type (*infer)(Types, Attribute) = InferArithmetic) {
  return {.op = op,
          .name = name,
          .kind = OpKind::kElementwise,
          .is_pure = Always,
          .is_batchable = Always,
          .infer = infer,
          .slope = Slope::kFinite,
          .partial = partial,
          .batch = BatchBroadcasting,
          .lower = lower};
}

constexpr OpRules Bounded(OpRules rules) {
  rules.slope = Slope::kBounded;
  return rules;
}

constexpr OpRules Singular(OpRules rules) {
  rules.slope = Slope::kSingular;
  return rules;
}

constexpr OpRules Choosing(OpRules rules, Value (*selects)(Value, int)) {
  rules.selects = selects;
  return Bounded(rules);
}

constexpr OpRules Taking(AttributeType attribute, OpRules rules) {
  rules.attribute = attribute;
  return rules;
}

constexpr OpRules Decomposed(OpRules rules, std::vector<Value> (*decompose)(Value, Values)) {
  rules.decompose = decompose;
  return rules;
}

constexpr auto kElementwiseOps = std::to_array<OpRules>({
    // Every element that it copies counts as selected.
    {.op = Op::kCopy, .name = "copy", .kind = OpKind::kElementwise, .is_pure = Always, .is_batchable = Always, .infer = InferArithmetic,
     .pullback = [](Value, Value cotangent, int) { return cotangent; }, .batch = BatchBroadcasting,
     .lower = [](Vectors x, Value) { return x[0]; }},
    Taking(kAttribute<CastType>, Bounded(Elementwise(
        Op::kCast, "cast", [](Vectors x, Value y) { return Cast(x[0], y[0].dtype(), y.dtype()); },
        One, InferCast))),
    Bounded(Elementwise(Op::kAdd, "add", Binary<Opcode::kAdd>, One)),
    Bounded(Elementwise(Op::kSubtract, "subtract", Binary<Opcode::kSubtract>,
                [](Value y, int i) { return y.Constant(i == 0 ? 1 : -1); })),
    Elementwise(Op::kMultiply, "multiply", Binary<Opcode::kMultiply>, OtherFactor),
    Singular(Elementwise(Op::kDivide, "divide", Binary<Opcode::kDivide>,
                [](Value y, int i) { return i == 0 ? 1 / y[1] : -(y / y[1]); })),
    Choosing(Elementwise(Op::kMask, "multiply", Binary<Opcode::kMultiply>, One),
             [](Value y, int) { return 0 < y[1]; }),
    Decomposed(Elementwise(Op::kMultiplyOrZero, "multiply_or_zero", [](Vectors x, Value) { return Select(IsUnselected(x[0]), x[0], x[0] * x[1] + 0.0); }, nullptr),
      [](Value y, Values x) { return std::vector{Where(Emit(Op::kIsSelected, {x[0]}), x[0] * x[1], y.Constant(-0.0))}; }),
    Elementwise(Op::kIsSelected, "is_selected", [](Vectors x, Value) { return ToBoolean(IsUnselected(x[0])) ^ -1; }, ZeroPartial, InferComparison),
    {.op = Op::kShift, .name = "subtract", .kind = OpKind::kElementwise, .attribute = kAttribute<Axis>, .is_pure = Always, .is_batchable = Always, .infer = InferArithmetic,
 .pullback = PullShift,
     .reaches = [](Value y, Value flags, int) { return AnyTo(flags, y[1].shape()); },
     .batch = BatchBroadcasting, .lower = Binary<Opcode::kSubtract>},
    Elementwise(Op::kFloorDivide, "floor_divide", Library<Function::kFloorDivide>, ZeroPartial),
    Singular(Elementwise(Op::kModulo, "modulo", Library<Function::kModulo>,
                [](Value y, int i) {
                  return i == 0 ? y.Constant(1) : -Emit(Op::kFloorDivide, {y[0], y[1]});
                })),
    Singular(Elementwise(Op::kPow, "pow", Library<Function::kPow>, PowPartial)),
    Singular(Elementwise(Op::kAtan2, "atan2", Library<Function::kAtan2>, Atan2Partial)),
    Choosing(Elementwise(Op::kMaximum, "maximum", [](Vectors x, Value) { return Maximum(x[0], x[1]); }, Share),
   [](Value y, int i) { return ~(y[i] < y[1 - i]); }),
    Choosing(Elementwise(Op::kMinimum, "minimum", [](Vectors x, Value) { return Minimum(x[0], x[1]); }, Share),
   [](Value y, int i) { return ~(y[1 - i] < y[i]); }),
    Choosing(Elementwise(Op::kWhere, "where", [](Vectors x, Value) { return Select(x[0], x[1], x[2]); }, One),
   [](Value y, int i) { return i == 1 ? y[0] : ~y[0]; }),

    Choosing(Elementwise(Op::kAtLeast, "at_least", [](Vectors x, Value) { return Apply(Opcode::kMax, x[1], x[0]); }, One),
             [](Value y, int) { return ~(y[0] < y[1]); }),
    Choosing(Elementwise(Op::kAtMost, "at_most", [](Vectors x, Value) { return Apply(Opcode::kMin, x[1], x[0]); }, One),
             [](Value y, int) { return ~(y[1] < y[0]); }),
    Elementwise(Op::kEqual, "equal", Compare<Opcode::kEqual>, ZeroPartial, InferComparison),
    Elementwise(Op::kNotEqual, "not_equal", Compare<Opcode::kNotEqual>, ZeroPartial,
                InferComparison),
    Elementwise(Op::kLess, "less", Compare<Opcode::kLess>, ZeroPartial, InferComparison),
    Elementwise(Op::kLessEqual, "less_equal", Compare<Opcode::kLessEqual>, ZeroPartial,
                InferComparison),
    Elementwise(Op::kAnd, "and", Binary<Opcode::kAnd>, ZeroPartial),
    Elementwise(Op::kOr, "or", Binary<Opcode::kOr>, ZeroPartial),
    Elementwise(Op::kXor, "xor", Binary<Opcode::kXor>, ZeroPartial),
    Elementwise(
        Op::kNot, "not", [](Vectors x, Value) { return x[0] ^ -1; }, ZeroPartial),

    Bounded(Elementwise(Op::kNegate, "negate", Inline<kernels::Negate>,
                [](Value y, int) { return y.Constant(-1); })),
    Elementwise(Op::kAbs, "abs", Inline<kernels::Abs>,
                [](Value y, int) { return Emit(Op::kSign, {y[0]}); }),
    Elementwise(Op::kSign, "sign", Inline<Sign>, ZeroPartial),
    Elementwise(Op::kFloor, "floor", Unary<Opcode::kFloor>, ZeroPartial),
    Elementwise(Op::kCeil, "ceil", Unary<Opcode::kCeil>, ZeroPartial),
    Elementwise(Op::kTrunc, "trunc", [](Vectors x, Value) { return Select(x[0] < 0, Apply(Opcode::kCeil, x[0]), Apply(Opcode::kFloor, x[0])); }, ZeroPartial),
    Elementwise(Op::kRound, "round", Unary<Opcode::kRound>, ZeroPartial),
    Choosing(Elementwise(Op::kRelu, "relu", [](Vectors x, Value) { return Apply(Opcode::kMax, x[0].Constant(0), x[0]); }, One),
   [](Value y, int) { return Emit(Op::kNotEqual, {y, y.Constant(0)}); }),

    Singular(Elementwise(Op::kSqrt, "sqrt", Unary<Opcode::kSqrt>, [](Value y, int) { return 0.5 / y; })),
    Decomposed(Elementwise(Op::kInverseRoot, "rsqrt", [](Vectors x, Value) { return 1 / Apply(Opcode::kSqrt, x[0]); }, nullptr),
       [](Value, Values x) { return std::vector{1 / Emit(Op::kSqrt, {x[0]})}; }),
    Elementwise(Op::kRescaling, "rescaling", Inline<Rescaling>, ZeroPartial),
    Singular(Elementwise(Op::kExp, "exp", Inline<kernels::Exp>, [](Value y, int) { return y; })),
    Singular(Elementwise(Op::kExpm1, "expm1", Inline<kernels::Expm1>,
                [](Value y, int) { return Emit(Op::kExp, {y[0]}); })),
    Singular(Elementwise(Op::kLog, "log", Inline<kernels::Log>, [](Value y, int) { return 1 / y[0]; })),
    Singular(Elementwise(Op::kLog2, "log2", Inline<kernels::Log2>,
                [](Value y, int) { return std::numbers::log2e / y[0]; })),
    Singular(Elementwise(Op::kLog1p, "log1p", Inline<kernels::Log1p>,
                [](Value y, int) { return 1 / (1 + y[0]); })),
    Elementwise(Op::kSin, "sin", Library<Function::kSin>,
                [](Value y, int) { return Emit(Op::kCos, {y[0]}); }),
    Elementwise(Op::kCos, "cos", Library<Function::kCos>,
                [](Value y, int) { return -Emit(Op::kSin, {y[0]}); }),
    Elementwise(Op::kTan, "tan", Library<Function::kTan>, [](Value y, int) { return 1 + y * y; }),
    Singular(Elementwise(Op::kAsin, "asin", Library<Function::kAsin>, AsinPartial)),
    Singular(Elementwise(Op::kAcos, "acos", Library<Function::kAcos>,
                [](Value y, int i) { return -AsinPartial(y, i); })),
    Elementwise(Op::kAtan, "atan", Library<Function::kAtan>,
                [](Value y, int) { return 1 / (1 + y[0] * y[0]); }),
    Singular(Elementwise(Op::kSinh, "sinh", Library<Function::kSinh>,
                [](Value y, int) { return Emit(Op::kCosh, {y[0]}); })),
    Singular(Elementwise(Op::kCosh, "cosh", Library<Function::kCosh>,
                [](Value y, int) { return Emit(Op::kSinh, {y[0]}); })),
    // 1 - y * y would lose every digit in the tails, and so would y * (1 - y) for the sigmoid.
    Elementwise(Op::kTanh, "tanh", Inline<kernels::Tanh>, [](Value y, int) { return 4 * Emit(Op::kSigmoidSlope, {y[0] + y[0]}); }),
    Elementwise(Op::kErf, "erf", Inline<kernels::Erf>, [](Value y, int) { return Bell(y[0]); }),
    Elementwise(Op::kErfc, "erfc", Inline<kernels::Erfc>, [](Value y, int) { return -Bell(y[0]); }),
    Elementwise(Op::kSigmoid, "sigmoid", Inline<kernels::Sigmoid>, [](Value y, int) { return Emit(Op::kSigmoidSlope, {y[0]}); }),
    Elementwise(Op::kSigmoidSlope, "sigmoid_slope", Inline<kernels::SigmoidSlope>, [](Value y, int) { return y * Emit(Op::kTanh, {-0.5 * y[0]}); }),
});

}  // namespace

Value ZeroPartial(Value /*y*/, int /*i*/) { return {}; }

std::span<const OpRules> ElementwiseOps() { return kElementwiseOps; }

}  // namespace lull::graph
