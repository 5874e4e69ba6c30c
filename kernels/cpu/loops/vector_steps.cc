// The interpreter's steps, which Highway compiles once for each instruction set.
#include <algorithm>
#include <array>
#include <concepts>
#include <cstring>
#include <limits>
#include <stdexcept>

#include "kernels/cpu/isa.h"
#include "kernels/cpu/loops/interpreter.h"
#include "kernels/ir/dtype.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/loops/vector_steps.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace lull::kernels::cpu::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;

template <Opcode kOpcode, class D, class V>
HWY_INLINE V Compute(D d, V a, V b, V c, int shift) {
  using enum Opcode;
  if constexpr (kOpcode == kAdd) return hn::Add(a, b);
  if constexpr (kOpcode == kSubtract) return hn::Sub(a, b);
  if constexpr (kOpcode == kMultiply) return hn::Mul(a, b);
  if constexpr (kOpcode == kDivide) return hn::Div(a, b);
  if constexpr (kOpcode == kMultiplyAdd) return hn::MulAdd(a, b, c);
  if constexpr (kOpcode == kSqrt) return hn::Sqrt(a);
  // Without SSE4.1, Highway's rounding loses the sign of a zero.
  if constexpr (kOpcode == kRound) return hn::CopySign(hn::Round(a), a);
  if constexpr (kOpcode == kFloor) return hn::CopySign(hn::Floor(a), a);
  if constexpr (kOpcode == kCeil) return hn::CopySign(hn::Ceil(a), a);
  if constexpr (kOpcode == kMin) return hn::IfThenElse(hn::Lt(a, b), a, b);
  if constexpr (kOpcode == kMax) return hn::IfThenElse(hn::Gt(a, b), a, b);
  if constexpr (kOpcode == kAnd) return hn::And(a, b);
  if constexpr (kOpcode == kAndNot) return hn::AndNot(a, b);
  if constexpr (kOpcode == kOr) return hn::Or(a, b);
  if constexpr (kOpcode == kXor) return hn::Xor(a, b);
  if constexpr (kOpcode == kShiftLeft) return hn::ShiftLeftSame(a, shift);
  if constexpr (kOpcode == kShiftRight) return hn::ShiftRightSame(a, shift);
  if constexpr (kOpcode == kShiftLeftBy) return hn::Shl(a, b);
  if constexpr (kOpcode == kShiftRightBy) return hn::Shr(a, b);
  if constexpr (kOpcode == kEqual) return hn::VecFromMask(d, hn::Eq(a, b));
  if constexpr (kOpcode == kNotEqual) return hn::Not(hn::VecFromMask(d, hn::Eq(a, b)));
  if constexpr (kOpcode == kLess) return hn::VecFromMask(d, hn::Lt(a, b));
  if constexpr (kOpcode == kLessEqual) return hn::VecFromMask(d, hn::Le(a, b));
  if constexpr (kOpcode == kSelect) return hn::BitwiseIfThenElse(a, b, c);
}

template <Opcode kOpcode, class T>
void Map(const TileStep& step, const Tile& tile) {
  const hn::ScalableTag<T> d;
  const T* a = RegisterAt<T>(tile, step.sources[0]);
  const T* b = RegisterAt<T>(tile, step.sources[1]);
  const T* c = RegisterAt<T>(tile, step.sources[2]);
  T* result = RegisterAt<T>(tile, step.result);
  const int shift = static_cast<int>(step.immediate);
  for (size_t i = 0, size = tile.size(); i < size; i += hn::Lanes(d)) {
    hn::Store(
        Compute<kOpcode>(d, hn::Load(d, a + i), hn::Load(d, b + i), hn::Load(d, c + i), shift), d,
        result + i);
  }
}

template <class T>
void Constant(const TileStep& step, const Tile& tile) {
  const hn::ScalableTag<T> d;
  T value;
  std::memcpy(&value, &step.immediate, sizeof value);
  T* result = RegisterAt<T>(tile, step.result);
  for (size_t i = 0, size = tile.size(); i < size; i += hn::Lanes(d)) {
    hn::Store(hn::Set(d, value), d, result + i);
  }
}

// The steps below are plain loops, which the compiler vectorizes for the same instruction set.

template <class From, class To>
void ConvertLanes(const TileStep& step, const Tile& tile) {
  const From* HWY_RESTRICT in = RegisterAt<From>(tile, step.sources[0]);
  To* HWY_RESTRICT out = RegisterAt<To>(tile, step.result);
  for (int64_t i = 0, size = tile.size(); i < size; ++i) {
    if constexpr (std::floating_point<From> && std::integral<To>) {
      constexpr auto kLowest = static_cast<From>(std::numeric_limits<To>::lowest());
      out[i] = static_cast<To>(in[i] > kLowest && in[i] < -kLowest ? in[i] : kLowest);
    } else {
      out[i] = static_cast<To>(in[i]);
    }
  }
}

void RoundToF16(const TileStep& step, const Tile& tile) {
  const float* HWY_RESTRICT in = RegisterAt<float>(tile, step.sources[0]);
  float* HWY_RESTRICT out = RegisterAt<float>(tile, step.result);
  for (int64_t i = 0, size = tile.size(); i < size; ++i) {
    out[i] = static_cast<float>(static_cast<_Float16>(in[i]));
  }
}

// Where a row of the tile starts in the step's operand.
template <class T>
T* OperandRow(const TileStep& step, const Tile& tile, int64_t row) {
  const Block& block = tile.block;
  return reinterpret_cast<T*>(block.pointers[step.immediate] +
                              (tile.row + row) * block.row_strides[step.immediate] +
                              tile.column * block.column_strides[step.immediate]);
}

// A compiler would call memcpy for a plain loop, which takes longer to start.
template <class From, class To>
HWY_INLINE void CopyLanes(const From* HWY_RESTRICT in, To* HWY_RESTRICT out, int64_t count) {
  int64_t i = 0;
  if constexpr (std::same_as<From, To>) {
    const hn::ScalableTag<To> d;
    constexpr int64_t kLanes = hn::MaxLanes(d);
    for (; i + kLanes <= count; i += kLanes) hn::StoreU(hn::LoadU(d, in + i), d, out + i);
    if (i > 0) return hn::StoreU(hn::LoadU(d, in + count - kLanes), d, out + count - kLanes);
  }
  for (; i < count; ++i) out[i] = static_cast<To>(in[i]);
}

template <class Stored, class T = LaneType<Stored>>
void LoadRows(const TileStep& step, const Tile& tile) {
  const int64_t stride = tile.block.column_strides[step.immediate];
  const int64_t columns = tile.columns;
  for (int64_t row = 0; row < tile.rows; ++row) {
    const Stored* HWY_RESTRICT in = OperandRow<Stored>(step, tile, row);
    T* HWY_RESTRICT out = RegisterAt<T>(tile, step.result) + row * columns;
    if (stride == 0) {
      std::fill_n(out, columns, static_cast<T>(*in));
    } else {
      CopyLanes(in, out, columns);
    }
  }
}

template <class Stored>
void LookUpRows(const TileStep& step, const Tile& tile) {
  const auto* table = reinterpret_cast<const Stored*>(tile.block.pointers[step.immediate]);
  const int64_t* places = RegisterAt<int64_t>(tile, step.sources[0]);
  auto* out = RegisterAt<LaneType<Stored>>(tile, step.result);
  for (int64_t i = 0, size = tile.size(); i < size; ++i)
    out[i] = static_cast<LaneType<Stored>>(table[places[i]]);
}

template <class Stored, class T = LaneType<Stored>>
void StoreRows(const TileStep& step, const Tile& tile) {
  for (int64_t row = 0; row < tile.rows; ++row)
    CopyLanes(RegisterAt<T>(tile, step.sources[0]) + row * tile.columns,
              OperandRow<Stored>(step, tile, row), tile.columns);
}

template <Opcode kOpcode, class T>
HWY_INLINE T Fold(T a, T b) {
  if constexpr (kOpcode == Opcode::kReduceMax) return (a > b) | (a != a) ? a : b;
  if constexpr (kOpcode == Opcode::kReduceMin) return (a < b) | (a != a) ? a : b;
  return hwy::AddWithWraparound(a, b);
}

template <Opcode kOpcode, class T>
T FoldRow(const T* HWY_RESTRICT in, int64_t count) {
  constexpr int64_t kWidth = 16;
  if constexpr (sizeof(T) == 1) {  // The order cannot matter, so the compiler vectorizes this.
    T extreme = in[0];
    for (int64_t i = 0; i < count; ++i)
      extreme = kOpcode == Opcode::kReduceMax ? std::max(extreme, in[i]) : std::min(extreme, in[i]);
    return extreme;
  }
  T total = in[0];
  int64_t at = 1;
  if (count >= 2 * kWidth) {
    std::array<T, kWidth> partial;
    std::copy_n(in, kWidth, partial.begin());
    for (at = kWidth; at + kWidth <= count; at += kWidth) {
      for (int64_t i = 0; i < kWidth; ++i) partial[i] = Fold<kOpcode>(partial[i], in[at + i]);
    }
    total = partial[0];
    for (int64_t i = 1; i < kWidth; ++i) total = Fold<kOpcode>(total, partial[i]);
  }
  for (; at < count; ++at) total = Fold<kOpcode>(total, in[at]);
  return total;
}

template <Opcode kOpcode, class T>
void ReduceRows(const TileStep& step, const Tile& tile) {
  const int64_t columns = tile.columns;
  for (int64_t row = 0; row < tile.rows; ++row) {
    const T* HWY_RESTRICT in = RegisterAt<T>(tile, step.sources[0]) + row * columns;
    T* HWY_RESTRICT out = OperandRow<T>(step, tile, row);
    if (tile.block.column_strides[step.immediate] == 0) {
      *out = Fold<kOpcode>(*out, FoldRow<kOpcode>(in, columns));
    } else {
      for (int64_t i = 0; i < columns; ++i) out[i] = Fold<kOpcode>(out[i], in[i]);
    }
  }
}

// The Map of whichever candidate equals the opcode.
template <class T, Opcode... kCandidates>
StepFunction MapAmong(Opcode opcode) {
  StepFunction found = nullptr;
  ((found = opcode == kCandidates ? Map<kCandidates, T> : found), ...);
  return found;
}

// The arithmetic that every lane type has.
template <class T>
StepFunction CommonMap(Opcode opcode) {
  using enum Opcode;
  return MapAmong<T, kAdd, kSubtract, kMin, kMax, kAnd, kAndNot, kOr, kXor, kEqual, kNotEqual,
                  kLess, kLessEqual, kSelect>(opcode);
}

template <class T>
StepFunction LaneStep(const VectorInstruction& instruction) {
  using enum Opcode;
  const Opcode opcode = instruction.opcode;
  switch (opcode) {
    case kConstant: return Constant<T>;
    case kReduceSum: return ReduceRows<kReduceSum, T>;
    case kReduceMax: return ReduceRows<kReduceMax, T>;
    case kReduceMin: return ReduceRows<kReduceMin, T>;
    case kConvert:
      return VisitLane(instruction.memory, []<class From>(From) { return &ConvertLanes<From, T>; });
    default: break;
  }
  if (const StepFunction step = CommonMap<T>(opcode)) return step;
  if constexpr (std::floating_point<T>) {
    return MapAmong<T, kMultiply, kDivide, kMultiplyAdd, kSqrt, kRound, kFloor, kCeil>(opcode);
  } else {
    return MapAmong<T, kMultiply, kShiftLeft, kShiftRight, kShiftLeftBy, kShiftRightBy>(opcode);
  }
}

template <class T>
StepFunction ByteStep(Opcode opcode) {
  using enum Opcode;
  switch (opcode) {
    case kConstant: return Constant<T>;
    case kLoad: return LoadRows<T, T>;
    case kStore: return StoreRows<T, T>;
    case kReduceMax: return ReduceRows<kReduceMax, T>;
    case kReduceMin: return ReduceRows<kReduceMin, T>;
    default: return CommonMap<T>(opcode);
  }
}

StepFunction FindStep(const VectorInstruction& instruction) {
  if (instruction.lane == u8) return ByteStep<uint8_t>(instruction.opcode);
  if (instruction.lane == i8) return ByteStep<int8_t>(instruction.opcode);
  switch (instruction.opcode) {
    case Opcode::kLoad:
      return VisitStored(instruction.memory, []<class T>(T) { return &LoadRows<T>; });
    case Opcode::kLookUp:
      return VisitStored(instruction.memory, []<class T>(T) { return &LookUpRows<T>; });
    case Opcode::kStore:
      return VisitStored(instruction.memory, []<class T>(T) { return &StoreRows<T>; });
    case Opcode::kRoundToF16: return RoundToF16;
    default:
      return VisitLane(instruction.lane, [&]<class T>(T) { return LaneStep<T>(instruction); });
  }
}

}  // namespace lull::kernels::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lull::kernels::cpu {

StepFunction VectorStep(const VectorInstruction& instruction) {
  const StepFunction step = LULL_DISPATCH(FindStep)(instruction);
  if (step == nullptr) throw std::logic_error("an instruction does not suit its lane type");
  return step;
}

}  // namespace lull::kernels::cpu
#endif
