// Elementwise ops: for each, its value in the vector IR, and then its partial derivatives.
#include <array>
#include <limits>
#include <numbers>

#include "graph/base/call.h"
#include "graph/base/shapes.h"
#include "graph/program/ops/batch.h"
#include "graph/program/ops/tables.h"
#include "graph/program/value.h"
#include "kernels/ir/transcendentals.h"
#include "kernels/ir/vector_math.h"

namespace lull::graph {
namespace {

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

// A count that is negative or too large shifts everything out.
template <Opcode kOpcode>
Vector ShiftBits(Vectors x, Value /*y*/) {
  const int width = x[0].lane == i64 ? 64 : 32;
  const Vector fits = (x[1] & -width) == 0;
  if (kOpcode == Opcode::kShiftLeftBy) return fits & Apply(kOpcode, x[0], x[1] & (width - 1));
  return Apply(kOpcode, x[0], Select(fits, x[1], x[1].Constant(width - 1)));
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
template <Vector (*kFunction)(Vector, Vector)>
Vector OfTwo(Vectors x, Value /*y*/) {
  return kFunction(x[0], x[1]);
}
template <Vector (*kFunction)(Vector, Vector, DType)>
Vector Division(Vectors x, Value y) {
  return kFunction(x[0], x[1], y.dtype());
}
template <Vector (*kFunction)(Vector)>
Vector OfOne(Vectors x, Value /*y*/) {
  return kFunction(x[0]);
}

Vector Sign(Vector x) {
  return Select(0 < x, x.Constant(1), Select(x < 0, x.Constant(-1), ZeroWhere(x == 0, x)));
}

Vector Rank(Vector x, Vector index) {
  Vector key = x;
  if (x.lane == f32) {
    const Vector bits = (x + 0.0).As(i32);  // That sum is never -0.
    key = Select(x != x, bits.Constant(INT32_MAX), bits ^ (bits >> 31 & INT32_MAX));
  }
  return (Convert(key, i64) << 32) | (index ^ UINT32_MAX);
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

Value NormalDensity(Value x) {
  return std::numbers::inv_sqrtpi / std::numbers::sqrt2 * Emit(Op::kExp, {-0.5 * x * x});
}

// 1 / sqrt(1 - x^2), factored to stay accurate near 1.
Value AsinPartial(Value y, int /*i*/) { return 1 / Emit(Op::kSqrt, {(1 - y[0]) * (1 + y[0])}); }

// The slope of a norm is 0 at the origin, as in PyTorch.
Value HypotPartial(Value y, int i) { return y[i] / Where(y == 0, y.Constant(1), y); }

// -y (x + y). Far to the left that sum cancels, and has a series of its own.
Value LogNdtrSlopePartial(Value y, int /*i*/) {
  const bool is_f64 = y.dtype() == f64;
  const Value is_far = y[0] < (is_f64 ? -40 : -7);
  const Value inverse = 1 / Where(is_far, y[0], y.Constant(1)), square = inverse * inverse;
  Value series = y.Constant(110410);
  for (const double term : {-8162, 706, -74, 10, -2, 1}) series = series * square + term;
  return y * Where(is_far, inverse * series, -(y[0] + y));
}

Value Polygamma(Value x, int64_t order) { return Emit(Op::kPolygamma, {x}, Number{order}); }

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

// A load that FormTasks writes itself. Only lowering makes one.
constexpr OpRules Fetching(Op op, const char* name, bool (*fits)(Value)) {
  return {.op = op,
          .name = name,
          .kind = OpKind::kElementwise,
          .is_pure = Always,
          .is_batchable = Never,
          .fits = fits,
          .lower = [](Vectors x, Value) { return x[0]; }};
}

constexpr OpRules Exact(OpRules rules) {
  rules.is_exact = true;
  return rules;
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
  return Exact(Bounded(rules));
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
     .lower = [](Vectors x, Value) { return x[0]; },
     .is_exact = true},
    Fetching(Op::kPieces, "pieces", [](Value y) { return y.type() == y[y.instruction().operand_count - 1].type(); }),
    Fetching(Op::kLookUp, "take", [](Value y) { return y[0].shape().rank() == 1 && y.type() == Type{y[1].shape(), y[0].dtype()} && y[1].dtype() == i64; }),
    Elementwise(Op::kRank, "rank", OfTwo<Rank>, ZeroPartial, [](Types x, Attribute) { return Type{JointShape(x), i64}; }),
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
    Elementwise(Op::kFloorDivide, "floor_divide", Division<kernels::FloorDivide>, ZeroPartial),
    Singular(Elementwise(Op::kModulo, "modulo", Division<kernels::Modulo>,
                [](Value y, int i) {
                  return i == 0 ? y.Constant(1) : -Emit(Op::kFloorDivide, {y[0], y[1]});
                })),
    Singular(Elementwise(Op::kPow, "pow", OfTwo<kernels::Pow>, PowPartial)),
    Singular(Elementwise(Op::kAtan2, "atan2", OfTwo<kernels::Atan2>, Atan2Partial)),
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
    Elementwise(Op::kLeftShift, "left_shift", ShiftBits<Opcode::kShiftLeftBy>, ZeroPartial),
    Elementwise(Op::kRightShift, "right_shift", ShiftBits<Opcode::kShiftRightBy>, ZeroPartial),
    Elementwise(
        Op::kNot, "not", [](Vectors x, Value) { return x[0] ^ -1; }, ZeroPartial),

    Bounded(Exact(Elementwise(Op::kNegate, "negate", OfOne<kernels::Negate>,
                [](Value y, int) { return y.Constant(-1); }))),
    Exact(Elementwise(Op::kAbs, "abs", OfOne<kernels::Abs>,
                [](Value y, int) { return Emit(Op::kSign, {y[0]}); })),
    Exact(Elementwise(Op::kSign, "sign", OfOne<Sign>, ZeroPartial)),
    Exact(Elementwise(Op::kFloor, "floor", Unary<Opcode::kFloor>, ZeroPartial)),
    Exact(Elementwise(Op::kCeil, "ceil", Unary<Opcode::kCeil>, ZeroPartial)),
    Exact(Elementwise(Op::kTrunc, "trunc", [](Vectors x, Value) { return Select(x[0] < 0, Apply(Opcode::kCeil, x[0]), Apply(Opcode::kFloor, x[0])); }, ZeroPartial)),
    Exact(Elementwise(Op::kRound, "round", Unary<Opcode::kRound>, ZeroPartial)),
    Choosing(Elementwise(Op::kRelu, "relu", [](Vectors x, Value) { return Apply(Opcode::kMax, x[0].Constant(0), x[0]); }, One),
   [](Value y, int) { return Emit(Op::kNotEqual, {y, y.Constant(0)}); }),

    Singular(Elementwise(Op::kSqrt, "sqrt", Unary<Opcode::kSqrt>, [](Value y, int) { return 0.5 / y; })),
    Decomposed(Elementwise(Op::kInverseRoot, "rsqrt", [](Vectors x, Value) { return 1 / Apply(Opcode::kSqrt, x[0]); }, nullptr),
       [](Value, Values x) { return std::vector{1 / Emit(Op::kSqrt, {x[0]})}; }),
    Elementwise(Op::kRescaling, "rescaling", OfOne<Rescaling>, ZeroPartial),
    Singular(Elementwise(Op::kExp, "exp", OfOne<kernels::Exp>, [](Value y, int) { return y; })),
    Singular(Elementwise(Op::kExpm1, "expm1", OfOne<kernels::Expm1>,
                [](Value y, int) { return Emit(Op::kExp, {y[0]}); })),
    Singular(Elementwise(Op::kLog, "log", OfOne<kernels::Log>, [](Value y, int) { return 1 / y[0]; })),
    Singular(Elementwise(Op::kLog2, "log2", OfOne<kernels::Log2>,
                [](Value y, int) { return std::numbers::log2e / y[0]; })),
    Singular(Elementwise(Op::kLog1p, "log1p", OfOne<kernels::Log1p>,
                [](Value y, int) { return 1 / (1 + y[0]); })),
    Singular(Elementwise(Op::kLog10, "log10", OfOne<kernels::Log10>, [](Value y, int) { return std::numbers::log10e / y[0]; })),
    Singular(Elementwise(Op::kExp2, "exp2", OfOne<kernels::Exp2>, [](Value y, int) { return std::numbers::ln2 * y; })),
    Elementwise(Op::kHypot, "hypot", OfTwo<kernels::Hypot>, HypotPartial),
    Elementwise(Op::kSin, "sin", OfOne<kernels::Sin>,
                [](Value y, int) { return Emit(Op::kCos, {y[0]}); }),
    Elementwise(Op::kCos, "cos", OfOne<kernels::Cos>,
                [](Value y, int) { return -Emit(Op::kSin, {y[0]}); }),
    Elementwise(Op::kTan, "tan", OfOne<kernels::Tan>, [](Value y, int) { return 1 + y * y; }),
    Singular(Elementwise(Op::kAsin, "asin", OfOne<kernels::Asin>, AsinPartial)),
    Singular(Elementwise(Op::kAcos, "acos", OfOne<kernels::Acos>,
                [](Value y, int i) { return -AsinPartial(y, i); })),
    Elementwise(Op::kAtan, "atan", OfOne<kernels::Atan>,
                [](Value y, int) { return 1 / (1 + y[0] * y[0]); }),
    Singular(Elementwise(Op::kSinh, "sinh", OfOne<kernels::Sinh>,
                [](Value y, int) { return Emit(Op::kCosh, {y[0]}); })),
    Singular(Elementwise(Op::kCosh, "cosh", OfOne<kernels::Cosh>,
                [](Value y, int) { return Emit(Op::kSinh, {y[0]}); })),
    // 1 - y * y would lose every digit in the tails, and so would y * (1 - y) for the sigmoid.
    Elementwise(Op::kTanh, "tanh", OfOne<kernels::Tanh>, [](Value y, int) { return 4 * Emit(Op::kSigmoidSlope, {y[0] + y[0]}); }),
    Elementwise(Op::kErf, "erf", OfOne<kernels::Erf>, [](Value y, int) { return Bell(y[0]); }),
    Elementwise(Op::kErfc, "erfc", OfOne<kernels::Erfc>, [](Value y, int) { return -Bell(y[0]); }),
    Elementwise(Op::kAsinh, "asinh", OfOne<kernels::Asinh>, [](Value y, int) { return 1 / Emit(Op::kHypot, {y[0], y.Constant(1)}); }),
    Singular(Elementwise(Op::kAcosh, "acosh", OfOne<kernels::Acosh>, [](Value y, int) { return 1 / (Emit(Op::kSqrt, {y[0] - 1}) * Emit(Op::kSqrt, {y[0] + 1})); })),
    Singular(Elementwise(Op::kAtanh, "atanh", OfOne<kernels::Atanh>, [](Value y, int) { return 1 / ((1 - y[0]) * (1 + y[0])); })),
    Singular(Elementwise(Op::kErfinv, "erfinv", OfOne<kernels::Erfinv>, [](Value y, int) { return 1 / Bell(y); })),
    Elementwise(Op::kNdtr, "ndtr", OfOne<kernels::Ndtr>, [](Value y, int) { return NormalDensity(y[0]); }),
    Singular(Elementwise(Op::kNdtri, "ndtri", OfOne<kernels::Ndtri>, [](Value y, int) { return 1 / NormalDensity(y); })),
    Elementwise(Op::kLogNdtr, "log_ndtr", OfOne<kernels::LogNdtr>, [](Value y, int) { return Emit(Op::kLogNdtrSlope, {y[0]}); }),
    Elementwise(Op::kLogNdtrSlope, "log_ndtr_slope", OfOne<kernels::LogNdtrSlope>, LogNdtrSlopePartial),
    Singular(Elementwise(Op::kLgamma, "lgamma", OfOne<kernels::Lgamma>, [](Value y, int) { return Polygamma(y[0], 0); })),
    Taking(kAttribute<Number>, Singular(Elementwise(Op::kPolygamma, "polygamma", [](Vectors x, Value y) { return kernels::Polygamma(static_cast<int>(y.Attr<Number>().value), x[0]); }, [](Value y, int) { return Polygamma(y[0], y.Attr<Number>().value + 1); }))),
    Elementwise(Op::kSigmoid, "sigmoid", OfOne<kernels::Sigmoid>, [](Value y, int) { return Emit(Op::kSigmoidSlope, {y[0]}); }),
    Elementwise(Op::kSigmoidSlope, "sigmoid_slope", OfOne<kernels::SigmoidSlope>, [](Value y, int) { return y * Emit(Op::kTanh, {-0.5 * y[0]}); }),
});

}  // namespace

Value ZeroPartial(Value /*y*/, int /*i*/) { return {}; }

std::span<const OpRules> ElementwiseOps() { return kElementwiseOps; }

}  // namespace lull::graph
