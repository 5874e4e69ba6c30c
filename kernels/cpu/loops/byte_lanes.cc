#include "kernels/cpu/loops/byte_lanes.h"

#include <algorithm>
#include <optional>
#include <utility>

namespace lull::kernels::cpu {
namespace {

// A shorter row has too few whole vectors of bytes.
constexpr int64_t kMinByteColumns = 128;

// What a value may be as an i32. Its byte is always its low one.
struct ValueRange {
  int64_t low = INT32_MIN, high = INT32_MAX;

  bool IsWithin(ValueRange other) const { return other.low <= low && high <= other.high; }
};
constexpr ValueRange kBit{0, 1}, kMask{-1, 0}, kUnsigned{0, 255}, kSigned{-128, 127};

ValueRange Hull(ValueRange a, ValueRange b) {
  return {std::min(a.low, b.low), std::max(a.high, b.high)};
}

// The lane in which the bytes compare as the values do.
std::optional<DType> LaneFor(ValueRange range) {
  if (range.IsWithin(kUnsigned)) return u8;
  return range.IsWithin(kSigned) ? std::optional(i8) : std::nullopt;
}

ValueRange RangeOfBitwise(Opcode opcode, ValueRange a, ValueRange b) {
  if (opcode == Opcode::kAnd && (a.low >= 0 || b.low >= 0))
    return {0, std::min(a.low >= 0 ? a.high : INT32_MAX, b.low >= 0 ? b.high : INT32_MAX)};
  for (const ValueRange closed : {kBit, kMask, kUnsigned, kSigned}) {
    if (Hull(a, b).IsWithin(closed)) return closed;
  }
  return {};
}

bool IsSignExtension(const VectorCode& code, const VectorInstruction& shift) {
  const VectorInstruction& source = code[shift.sources[0]];
  return shift.immediate == 24 && source.opcode == Opcode::kShiftLeft && source.immediate == 24;
}

// Changes the instruction, and returns its range. Empty if it needs more than a byte.
std::optional<ValueRange> Narrow(const VectorCode& code, const std::vector<ValueRange>& ranges,
                                 VectorInstruction& instruction) {
  using enum Opcode;
  const auto range = [&](int i) { return ranges[instruction.sources[i]]; };
  const auto ordered = [&](ValueRange among, ValueRange result) -> std::optional<ValueRange> {
    if (!LaneFor(among)) return std::nullopt;
    instruction.lane = instruction.memory = *LaneFor(among);
    return result;
  };
  if (instruction.lane != i32) return std::nullopt;
  const DType memory = std::exchange(instruction.memory, u8);
  instruction.lane = u8;
  switch (instruction.opcode) {
    case kConstant:
      return ValueRange{static_cast<int32_t>(instruction.immediate),
                        static_cast<int32_t>(instruction.immediate)};
    case kLoad:
    case kStore:
      return SizeOf(memory) > 1 ? std::nullopt
                                : std::optional(memory == boolean ? kBit
                                                : memory == u8    ? kUnsigned
                                                                  : kSigned);
    case kAdd:
    case kSubtract: {
      const ValueRange b =
          instruction.opcode == kAdd ? range(1) : ValueRange{-range(1).high, -range(1).low};
      const ValueRange sum{range(0).low + b.low, range(0).high + b.high};
      return sum.IsWithin({}) ? sum : ValueRange();
    }
    case kAnd:
    case kAndNot:
    case kOr:
    case kXor: return RangeOfBitwise(instruction.opcode, range(0), range(1));
    case kMin:
    case kMax: return ordered(Hull(range(0), range(1)), Hull(range(0), range(1)));
    case kEqual:
    case kNotEqual:
    case kLess:
    case kLessEqual: return ordered(Hull(range(0), range(1)), kMask);
    case kReduceMax:
    case kReduceMin: return ordered(range(0), range(0));
    case kSelect: return Hull(range(1), range(2));
    case kShiftLeft:
      // Its low byte is 0.
      if (instruction.immediate != 24) return std::nullopt;
      instruction = {.opcode = kConstant, .lane = u8};
      return ValueRange();
    case kShiftRight: {
      if (!IsSignExtension(code, instruction)) return std::nullopt;
      const Register extended = code[instruction.sources[0]].sources[0];
      instruction = {kOr, u8, u8, {extended, extended, kNoRegister}};
      return kSigned;
    }
    default: return std::nullopt;
  }
}

}  // namespace

void TryByteLanes(LoopNest& loop) {
  const auto has_bytes = [](const View& operand) { return SizeOf(operand.dtype) == 1; };
  if (loop.dims.back() < kMinByteColumns || std::ranges::none_of(loop.operands, has_bytes)) return;
  VectorCode narrow = loop.code;
  std::vector<ValueRange> ranges;
  for (VectorInstruction& instruction : narrow) {
    const std::optional<ValueRange> range = Narrow(loop.code, ranges, instruction);
    if (!range) return;
    ranges.push_back(*range);
  }
  loop.code = Pruned(narrow);
  for (const VectorInstruction& instruction : loop.code) {
    if (IsReduction(instruction.opcode))
      loop.operands[instruction.immediate].dtype = instruction.lane;
  }
}

bool HasByteLanes(const VectorCode& code) { return !code.empty() && SizeOf(code[0].lane) == 1; }

}  // namespace lull::kernels::cpu
