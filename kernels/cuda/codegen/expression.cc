#include "kernels/cuda/codegen/expression.h"

#include <algorithm>
#include <array>

#include "absl/strings/str_cat.h"
#include "absl/strings/substitute.h"
#include "kernels/cuda/codegen/kernel_text.h"
#include "kernels/ir/dtype.h"

namespace lull::kernels::cuda {
namespace {

// Division follows the rules of kernels/cpu/loops/library.cc.
constexpr std::string_view kDivisionText = R"(
#define FLOAT_DIVISION(T, f) \
INLINE T Modulo(T a, T b) { \
  const T rest = fmod##f(a, b); \
  return rest == 0 ? copysign##f((T)0, b) : (rest < 0) != (b < 0) ? rest + b : rest; \
} \
INLINE T FloorDivide(T a, T b) { \
  if (b == 0) return a / b; \
  const T rest = fmod##f(a, b); \
  const T quotient = round##f((a - rest) / b) - (T)(rest != 0 && (rest < 0) != (b < 0)); \
  return quotient == 0 ? copysign##f((T)0, a / b) : quotient; \
} \
INLINE T Power(T a, T b) { return a == 1 || b == 0 ? (T)1 : pow##f(a, b); }
FLOAT_DIVISION(f32, f)
FLOAT_DIVISION(f64, )
template <class T> INLINE T Modulo(T a, T b) {
  if (b == 0 || b == -1) return 0;
  const T rest = a % b;
  return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}
template <class T> INLINE T FloorDivide(T a, T b) {
  if (b == 0) return 0;
  if (b == -1) return Subtract((T)0, a);
  return a / b - (T)(a % b != 0 && (a < 0) != (b < 0));
}
template <class T> INLINE T Power(T a, T b) {
  T result = b >= 0;
  for (; b > 0; b /= 2, a = Multiply(a, a)) {
    if (b % 2 == 1) result = Multiply(result, a);
  }
  return result;
}
)";

// The GPU's own conversion saturates, and gives 0 for NaN.
constexpr std::string_view kTruncateText = R"(
template <class To, class From> INLINE To Truncate(From x) {
  const To lowest = (To)((u64)1 << (8 * sizeof(To) - 1));
  return x > (From)lowest && x < -(From)lowest ? (To)x : lowest;
}
)";

DType IntegerOf(DType lane) { return SizeOf(lane) == 4 ? i32 : i64; }

bool IsDivision(const VectorInstruction& instruction) {
  return instruction.opcode == Opcode::kCall &&
         static_cast<Function>(instruction.immediate) >= Function::kPow;
}

bool Truncates(const VectorInstruction& instruction) {
  return instruction.opcode == Opcode::kConvert && IsFloat(instruction.memory) &&
         !IsFloat(instruction.lane);
}

// $0 to $2 are the sources, $3 is the immediate, $4 is the lane's type, and $5 is the math
// library's suffix for it.
std::string FormulaOf(const VectorInstruction& instruction) {
  using enum Opcode;
  constexpr std::array kFunctions = {"sin$5($0)",     "cos$5($0)",           "tan$5($0)",
                                     "Power($0, $1)", "FloorDivide($0, $1)", "Modulo($0, $1)"};
  static_assert(kFunctions.size() == static_cast<size_t>(Function::kModulo) + 1);
  switch (instruction.opcode) {
    case kConstant: return Literal(instruction.lane, instruction.immediate);
    case kLoad: return "Widen(x$3.at[v])";
    case kLookUp: return "Widen(x$3[$0])";
    case kStore:
      return absl::StrCat("x$3.at[v] = Narrow<", StoredName(instruction.memory), ">($0)");
    case kReduceSum:
    case kReduceMax:
    case kReduceMin:
      return absl::StrCat("x$3.at[v % kTotals] = ", FoldName(instruction.opcode),
                          "()(x$3.at[v % kTotals], $0)");
    case kConvert: return Truncates(instruction) ? "Truncate<$4>($0)" : "($4)$0";
    case kRoundToF16:
      return instruction.memory == bf16 ? "Widen(Narrow<bf16>($0))" : "Widen(Narrow<f16>($0))";
    case kCall: return kFunctions.at(instruction.immediate);
    case kAdd: return "Add($0, $1)";
    case kSubtract: return "Subtract($0, $1)";
    case kMultiply: return "Multiply($0, $1)";
    case kDivide: return "$0 / $1";
    case kMultiplyAdd: return "MultiplyAdd($0, $1, $2)";
    case kSqrt: return "sqrt$5($0)";
    case kRound: return "rint$5($0)";
    case kFloor: return "floor$5($0)";
    case kCeil: return "ceil$5($0)";
    case kMin: return "$0 < $1 ? $0 : $1";
    case kMax: return "$0 > $1 ? $0 : $1";
    case kAnd: return "$0 & $1";
    case kAndNot: return "~$0 & $1";
    case kOr: return "$0 | $1";
    case kXor: return "$0 ^ $1";
    case kShiftLeft: return "($4)((u64)$0 << $3)";
    case kShiftRight: return "$0 >> $3";
    case kShiftLeftBy: return "($4)((u64)$0 << $1)";
    case kShiftRightBy: return "$0 >> $1";
    case kEqual: return "$0 == $1 ? -1 : 0";
    case kNotEqual: return "$0 != $1 ? -1 : 0";
    case kLess: return "$0 < $1 ? -1 : 0";
    case kLessEqual: return "$0 <= $1 ? -1 : 0";
    case kSelect: break;
  }
  return "$0 != 0 ? $1 : $2";
}

bool IsBitwise(Opcode opcode) { return opcode >= Opcode::kAnd && opcode <= Opcode::kShiftRightBy; }

// A register has a type in C, so bits and masks are integers, and are cast where they are read.
DType ResultType(const VectorInstruction& instruction) {
  const Opcode opcode = instruction.opcode;
  const bool compares = opcode >= Opcode::kEqual && opcode <= Opcode::kLessEqual;
  return compares || IsBitwise(opcode) ? IntegerOf(instruction.lane) : instruction.lane;
}

DType SourceType(const VectorInstruction& instruction, int i) {
  if (instruction.opcode == Opcode::kConvert) return instruction.memory;
  if (instruction.opcode == Opcode::kLookUp) return i64;
  const bool is_mask = instruction.opcode == Opcode::kSelect && i == 0;
  return is_mask || IsBitwise(instruction.opcode) ? IntegerOf(instruction.lane) : instruction.lane;
}

// RoundTo writes a rounding to bf16 in integers, and a GPU has an instruction for it. Nothing else
// masks the bits of a choice on whether a float is NaN, since no op gives a float's bits.
VectorCode WithBf16Conversions(VectorCode code) {
  for (VectorInstruction& instruction : code) {
    if (instruction.opcode != Opcode::kAnd || instruction.lane != i32) continue;
    const VectorInstruction &choice = code[instruction.sources[0]],
                            &mask = code[instruction.sources[1]];
    if (choice.opcode != Opcode::kSelect || mask.opcode != Opcode::kConstant ||
        static_cast<uint32_t>(mask.immediate) != 0xffff0000)
      continue;
    const VectorInstruction &test = code[choice.sources[0]], &quieted = code[choice.sources[1]];
    const Register value = test.sources[0];
    if (test.opcode == Opcode::kNotEqual && test.lane == f32 && test.sources[1] == value &&
        quieted.opcode == Opcode::kOr && quieted.sources[0] == value)
      instruction = {Opcode::kRoundToF16, f32, bf16, {value, kNoRegister, kNoRegister}};
  }
  return Pruned(code);
}

}  // namespace

std::string Statements(const VectorCode& given) {
  const VectorCode code =
      WithBf16Conversions(WithoutFormulas(given));  // The GPU's library is as fast.
  std::string text;
  for (size_t at = 0; at < code.size(); ++at) {
    const VectorInstruction& instruction = code[at];
    std::array<std::string, 3> sources;
    for (int i = 0; i < 3 && instruction.sources[i] != kNoRegister; ++i) {
      const DType wanted = SourceType(instruction, i);
      sources[i] = absl::StrCat("r", instruction.sources[i]);
      if (ResultType(code[instruction.sources[i]]) != wanted) {
        sources[i] = absl::StrCat("As<", StoredName(wanted), ">(", sources[i], ")");
      }
    }
    const char* type = StoredName(ResultType(instruction));
    if (!Writes(instruction.opcode)) absl::StrAppend(&text, "const ", type, " r", at, " = ");
    absl::SubstituteAndAppend(&text, FormulaOf(instruction), sources[0], sources[1], sources[2],
                              instruction.immediate, type, instruction.lane == f32 ? "f" : "");
    text += ";\n";
  }
  return text;
}

std::string Definitions(const VectorCode& code) {
  return absl::StrCat(std::ranges::any_of(code, IsDivision) ? kDivisionText : "",
                      std::ranges::any_of(code, Truncates) ? kTruncateText : "");
}

const char* FoldName(Opcode reduction) {
  return reduction == Opcode::kReduceSum   ? "Sum"
         : reduction == Opcode::kReduceMax ? "Largest"
                                           : "Smallest";
}

std::string Literal(DType lane, uint64_t bits) {
  const bool narrow = SizeOf(lane) == 4;
  return absl::StrCat("As<", StoredName(lane), ">(0x", absl::Hex(narrow ? bits & 0xffffffff : bits),
                      narrow ? "u)" : "ull)");
}

}  // namespace lull::kernels::cuda
