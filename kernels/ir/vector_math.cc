#include "kernels/ir/vector_math.h"

#include "kernels/ir/dtype.h"
#include "kernels/ir/formulas.h"

namespace lull::kernels {
namespace {

// RoundedToOdd of kernels/ir/dtype.h, for f64 lanes.
Vector RoundedToOdd(Vector x) {
  const Vector nearest = Convert(x, f32);
  const Vector back = Convert(nearest, f64);
  const Vector toward_zero = nearest.As(i32) + ToBoolean(Abs(x) < Abs(back));
  return (toward_zero | (ToBoolean(x != back) & 1)).As(f32);
}

// The results hold where the mask is set. A library divides the others.
struct Division {
  Vector holds, quotient, remainder;
};

// Of whole numbers, well within those that the lanes hold. Half a step keeps each quotient clear of
// the rounding, and a constant divisor is inverted only once.
Vector WholeQuotient(Vector a, Vector b) {
  const Vector inverse = 1 / b;
  return Apply(Opcode::kFloor, MultiplyAdd(a, inverse, Abs(inverse) * 0.5));
}

Division DivideIntegers(Vector a, Vector b, DType dtype) {
  if (a.lane == i32) {
    const DType exact = SizeOf(dtype) == 1 ? f32 : f64;
    const Vector quotient = Convert(WholeQuotient(Convert(a, exact), Convert(b, exact)), i32);
    return {b != 0, quotient, a - quotient * b};
  }
  const Vector are_small = (((a + 0x1p50) | (b + 0x1p50)) & -0x1p51) == 0;
  const Vector dividend = SmallToF64(a), divisor = SmallToF64(b);
  const Vector quotient = WholeQuotient(dividend, divisor);
  return {are_small & (b != 0), SmallToI64(quotient), SmallToI64(dividend - quotient * divisor)};
}

Division Divide(Vector a, Vector b, DType dtype) {
  if (!IsFloat(a.lane)) return DivideIntegers(a, b, dtype);
  const Vector guess = Apply(Opcode::kFloor, a / b);
  // Where a / b has rounded up to a whole number, the remainder has the wrong sign.
  const Vector is_over = (MultiplyAdd(guess, Negate(b), a) ^ SignBit(b)) < 0;
  const Vector quotient = guess - (is_over & 1);
  return {(Abs(guess) < Rounder(a) / 4) & (Abs(b) < kInfinity), quotient,
          Abs(MultiplyAdd(quotient, Negate(b), a)) | SignBit(b)};
}

Vector AsMask(Vector loaded, DType dtype) { return dtype == boolean ? 0 - loaded : loaded; }

}  // namespace

Vector Load(VectorCode& code, DType dtype, int operand) {
  const Vector value = Append(code, {.opcode = Opcode::kLoad,
                                     .lane = LaneOf(dtype),
                                     .memory = dtype,
                                     .immediate = static_cast<uint64_t>(operand)});
  return AsMask(value, dtype);
}

Vector LookUp(Vector place, DType dtype, int operand) {
  return AsMask(Append(*place.code, {Opcode::kLookUp,
                                     LaneOf(dtype),
                                     dtype,
                                     {place.id, kNoRegister, kNoRegister},
                                     static_cast<uint64_t>(operand)}),
                dtype);
}

void Store(Vector value, DType dtype, int operand) {
  if (dtype == boolean) value = value & 1;
  Apply(Opcode::kStore, value, operand);
  value.code->back().memory = dtype;
}

Vector RoundTo(Vector value, DType dtype) {
  if (dtype == u8) return value & 255;
  if (dtype == i8) return value << 24 >> 24;
  if (dtype == f16) return Apply(Opcode::kRoundToF16, value);
  if (dtype == bf16) {
    // To even. A NaN keeps a bit of its own, or it could turn into an infinity.
    const Vector bits = value.As(i32);
    const Vector rounded = bits + 0x7fff + (bits >> 16 & 1);
    return (Select(value != value, bits | 0x400000, rounded) & -0x10000).As(f32);
  }
  return value;
}

Vector Cast(Vector value, DType from, DType to) {
  if (to == boolean) return ToBoolean(value != 0);
  if (from == boolean) value = value & 1;
  // An integer that f32 would round is infinite in f16 either way.
  const bool rounds_twice =
      from == f64 ? SizeOf(to) == 2 : to == bf16 && (from == i32 || from == i64);
  if (rounds_twice) value = RoundedToOdd(Convert(value, f64));
  value = Convert(value, LaneOf(to));
  // Every type holds a boolean, and every float a byte.
  return from == boolean || (SizeOf(from) == 1 && IsFloat(to)) ? value : RoundTo(value, to);
}

Vector ToBoolean(Vector mask) { return Convert(mask.AsInteger(), i32); }

Vector Negate(Vector x) { return IsFloat(x.lane) ? x ^ -0.0 : 0 - x; }

Vector Abs(Vector x) {
  return IsFloat(x.lane) ? ZeroWhere(x.Constant(-0.0), x) : Apply(Opcode::kMax, x, 0 - x);
}

Vector Maximum(Vector a, Vector b) {
  const Vector larger = Apply(Opcode::kMax, b, a);
  return IsFloat(a.lane) ? Select(b != b, b, larger) : larger;
}

Vector Minimum(Vector a, Vector b) {
  const Vector smaller = Apply(Opcode::kMin, b, a);
  return IsFloat(a.lane) ? Select(b != b, b, smaller) : smaller;
}

Vector FloorDivide(Vector a, Vector b, DType dtype) {
  const Division division = Divide(a, b, dtype);
  return Call(Function::kFloorDivide, a, b, division.holds, division.quotient);
}

Vector Modulo(Vector a, Vector b, DType dtype) {
  const Division division = Divide(a, b, dtype);
  return Call(Function::kModulo, a, b, division.holds, division.remainder);
}

}  // namespace lull::kernels
