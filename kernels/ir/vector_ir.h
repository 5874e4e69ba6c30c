// The vector IR: what a fused loop does to one element. Every back end consumes this.
#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "lull/types.h"

namespace lull::kernels {

// Registers hold untyped bits, and each instruction reads them as its own lane type. A mask is a
// lane of all ones or all zeros.
enum class Opcode : uint8_t {
  kConstant,   // The immediate's bits.
  kLoad,       // Operand number `immediate`, widened from `memory`.
  kLookUp,     // The same, but that operand's element number a, which is an i64.
  kStore,      // Narrows a, which must fit, to `memory`, into operand number `immediate`.
  kReduceSum,  // Folds a into operand number `immediate`.
  kReduceMax,  // NaN wins.
  kReduceMin,  // NaN wins.
  kConvert,    // From lane type `memory`. Truncates; a float out of range gives the lowest integer.
  kRoundToF16,   // An f32, which stays an f32.
  kCall,         // Function number `immediate` of a and b. It is c, except where c is Unknown().
  kAdd,          // Integers wrap.
  kSubtract,     //
  kMultiply,     //
  kDivide,       // Floats only, down to kCeil.
  kMultiplyAdd,  // a * b + c, fused where the processor can.
  kSqrt,
  kRound,  // Halves go to the even neighbour.
  kFloor,
  kCeil,
  kMin,  // a < b ? a : b
  kMax,  // a > b ? a : b
  kAnd,
  kAndNot,  // ~a & b
  kOr,
  kXor,
  kShiftLeft,    // By the immediate; integers only.
  kShiftRight,   // Copies the sign.
  kShiftLeftBy,  // These two shift by b, which is below the lane's width and not negative.
  kShiftRightBy,
  kEqual,  // Comparisons give masks.
  kNotEqual,
  kLess,
  kLessEqual,
  kSelect,  // mask a ? b : c
};

// What a formula leaves to the platform's math library for rare operands.
enum class Function : uint8_t {
  kSin,
  kCos,
  kTan,
  kPow,  // These three take integers too. A zero divisor or a negative power gives 0.
  kFloorDivide,
  kModulo,
};

// The bits of a lane that a formula has left so: the highest integer, which as a float is a NaN.
constexpr uint64_t Unknown(int64_t lane_bytes) { return (uint64_t{1} << (8 * lane_bytes - 1)) - 1; }

// The number of the instruction that computes a value, or kNoRegister.
using Register = int32_t;
inline constexpr Register kNoRegister = -1;

struct VectorInstruction {
  Opcode opcode;
  DType lane;
  DType memory = lane;
  std::array<Register, 3> sources = {kNoRegister, kNoRegister, kNoRegister};
  uint64_t immediate = 0;

  bool operator==(const VectorInstruction&) const = default;
  template <class H>
  friend H AbslHashValue(H state, const VectorInstruction& i) {
    return H::combine(std::move(state), i.opcode, i.lane, i.memory, i.sources, i.immediate);
  }
};
using VectorCode = std::vector<VectorInstruction>;

constexpr bool IsReduction(Opcode opcode) {
  return opcode >= Opcode::kReduceSum && opcode <= Opcode::kReduceMin;
}
constexpr bool Writes(Opcode opcode) { return opcode == Opcode::kStore || IsReduction(opcode); }
constexpr bool HasOperand(Opcode opcode) {
  return opcode >= Opcode::kLoad && opcode <= Opcode::kReduceMin;
}

// The bits with which a reduction starts.
uint64_t IdentityOf(Opcode reduction, DType lane);

// For each register, the last instruction that reads it; its own number if none does.
std::vector<Register> LastUses(const VectorCode& code);

// The instructions to keep, and what they need.
VectorCode Pruned(const VectorCode& code, const std::vector<bool>& keep);
// Without what no store or reduction needs.
VectorCode Pruned(const VectorCode& code);
// Leaves every lane of each call to the library. A formula needs a fused multiply-add.
VectorCode WithoutFormulas(const VectorCode& code);

// A register under construction, so that formulas can be written with operators.
struct Vector {
  VectorCode* code;
  Register id;
  DType lane;

  // A constant of this lane type.
  Vector Constant(double value) const;
  Vector Bits(uint64_t bits) const;
  // Its bits, read as another lane type of the same width.
  Vector As(DType other) const { return {code, id, other}; }
  Vector AsInteger() const { return As(lane == f32 || lane == i32 ? i32 : i64); }
};

Vector Append(VectorCode& code, const VectorInstruction& instruction);
// These have a's lane type; Select has b's.
Vector Apply(Opcode opcode, Vector a, uint64_t immediate = 0);
Vector Apply(Opcode opcode, Vector a, Vector b, uint64_t immediate = 0);
Vector MultiplyAdd(Vector a, Vector b, Vector c);
Vector Select(Vector mask, Vector b, Vector c);
Vector Convert(Vector a, DType lane);
Vector Call(Function function, Vector a, Vector b);
// The formula's value where the mask says that it holds, and the library's elsewhere.
Vector Call(Function function, Vector a, Vector b, Vector holds, Vector formula);

#define LULL_VECTOR_OPERATOR(symbol, opcode)                                           \
  inline Vector operator symbol(Vector a, Vector b) { return Apply(opcode, a, b); }    \
  inline Vector operator symbol(Vector a, double b) { return a symbol a.Constant(b); } \
  inline Vector operator symbol(double a, Vector b) { return b.Constant(a) symbol b; }
LULL_VECTOR_OPERATOR(+, Opcode::kAdd)
LULL_VECTOR_OPERATOR(-, Opcode::kSubtract)
LULL_VECTOR_OPERATOR(*, Opcode::kMultiply)
LULL_VECTOR_OPERATOR(/, Opcode::kDivide)
LULL_VECTOR_OPERATOR(&, Opcode::kAnd)
LULL_VECTOR_OPERATOR(|, Opcode::kOr)
LULL_VECTOR_OPERATOR(^, Opcode::kXor)
LULL_VECTOR_OPERATOR(==, Opcode::kEqual)
LULL_VECTOR_OPERATOR(!=, Opcode::kNotEqual)
LULL_VECTOR_OPERATOR(<, Opcode::kLess)
LULL_VECTOR_OPERATOR(<=, Opcode::kLessEqual)
#undef LULL_VECTOR_OPERATOR

inline Vector operator<<(Vector a, int bits) { return Apply(Opcode::kShiftLeft, a, bits); }
inline Vector operator>>(Vector a, int bits) { return Apply(Opcode::kShiftRight, a, bits); }
// Zero where the mask is set, and a elsewhere.
inline Vector ZeroWhere(Vector mask, Vector a) {
  return Apply(Opcode::kAndNot, mask.As(a.lane), a);
}

}  // namespace lull::kernels
