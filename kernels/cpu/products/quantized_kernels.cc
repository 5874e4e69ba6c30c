#include "kernels/cpu/products/quantized_kernels.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <type_traits>

#include "kernels/cpu/isa.h"
#include "kernels/cpu/jit/x86/byte_dots.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/products/quantized_kernels.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include <array>

#include "kernels/cpu/products/load_wide-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lull::kernels::cpu::HWY_NAMESPACE {

constexpr hn::ScalableTag<float> kFloats;
constexpr hn::ScalableTag<int32_t> kInts;
constexpr hn::ScalableTag<int16_t> kShorts;
constexpr hn::ScalableTag<uint8_t> kBytes;
constexpr hn::ScalableTag<int8_t> kSignedBytes;
using Floats = hn::Vec<hn::ScalableTag<float>>;
using Ints = hn::Vec<hn::ScalableTag<int32_t>>;
using Shorts = hn::Vec<hn::ScalableTag<int16_t>>;

constexpr int64_t kLanes = hn::MaxLanes(kFloats);
constexpr int64_t kPanelRows = QuantizedLayout::kPanelRows,
                  kWordBytes = QuantizedLayout::kWordBytes;
// A strip is as many rows of a panel as a vector has lanes.
constexpr int kMostStrips = kLanes == kPanelRows ? kRoundedColumns / kLanes : 2;

template <class T>
HWY_INLINE T Unaligned(const std::byte* at) {
  T value;
  std::memcpy(&value, at, sizeof value);
  return value;
}

// On AMD's processors, a masked store of AVX2 takes many times as long as a whole one.
template <class D>
HWY_INLINE void StoreUpTo(hn::Vec<D> x, D d, hn::TFromD<D>* to, int64_t count) {
  count >= int64_t{hn::MaxLanes(d)} ? hn::StoreU(x, d, to) : hn::StoreN(x, d, to, count);
}

HWY_INLINE Ints WordsAt(const std::byte* at) {
  return hn::LoadU(kInts, reinterpret_cast<const int32_t*>(at));
}

HWY_INLINE const std::byte* NumbersOfStrip(const QuantizedMatrix& weights, int64_t row) {
  return weights.numbers + row / kPanelRows * weights.layout.panel_bytes() + row % kPanelRows * 4;
}

HWY_INLINE Floats ScalesOfStrip(const QuantizedMatrix& weights, int64_t groups, int64_t row,
                                int64_t group) {
  const int64_t at = (row / kPanelRows * groups + group) * kPanelRows + row % kPanelRows;
  if (weights.scale_type == bf16)
    return LoadWide(kFloats, reinterpret_cast<const hwy::bfloat16_t*>(weights.scales) + at, kLanes);
  if (weights.scale_type == f16)
    return LoadWide(kFloats, reinterpret_cast<const hwy::float16_t*>(weights.scales) + at, kLanes);
  return hn::LoadU(kFloats, reinterpret_cast<const float*>(weights.scales) + at);
}

// Left free to reorder sums of integers, GCC holds all the products at once, and spills the sums.
template <class Vector>
HWY_INLINE Vector InOrder(Vector sums) {
#if HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3
  LULL_PIN_IN_REGISTER(sums.raw);
#endif
  return sums;
}

HWY_INLINE Shorts PairsOfProducts(auto unsigned_bytes, auto signed_bytes) {
  return hn::SatWidenMulPairwiseAdd(kShorts, hn::BitCast(kBytes, unsigned_bytes),
                                    hn::BitCast(kSignedBytes, signed_bytes));
}

HWY_INLINE Ints Widened(Shorts pairs) {
  return hn::WidenMulPairwiseAdd(kInts, pairs, hn::Set(kShorts, 1));
}

// There are three ways to add four products of bytes to each lane.
#if HWY_TARGET == HWY_AVX3
struct ByteDots {
  using Sums = Ints;
  static constexpr bool kIsCentered = false;

  static HWY_INLINE Sums Add(Sums sums, Ints numbers, Ints terms) {
    LULL_ADD_BYTE_DOTS(sums.raw, numbers.raw, terms.raw);
    return sums;
  }
};
#endif

// In two sums of 16 bits, each of which holds 16 products of 15 and 127.
struct NibblePairs {
  using Sums = Shorts;
  static constexpr bool kIsCentered = false;
  static constexpr int64_t kMostTerms = 32;

  static HWY_INLINE Sums Add(Sums sums, Ints numbers, Ints terms) {
    return InOrder(sums + PairsOfProducts(numbers, terms));
  }
};

// A pair of products with 255 would saturate. So the zero is taken off the numbers first, and their
// signs move to the terms.
struct BytePairs {
  using Sums = Ints;
  static constexpr bool kIsCentered = true;

  static HWY_INLINE Sums Add(Sums sums, Ints numbers, Ints terms) {
    const auto centered = hn::BitCast(kSignedBytes, numbers) ^ hn::Set(kSignedBytes, -128);
    const auto turned =
        hn::IfNegativeThenNegOrUndefIfZero(centered, hn::BitCast(kSignedBytes, terms));
    return InOrder(sums + Widened(PairsOfProducts(hn::Abs(centered), turned)));
  }
};

// Adds the products of so many terms, and moves the pointers past them. Meanwhile it fetches the
// memory from `ahead` on, by `pace` bytes for each chunk.
template <class Dots, int kBits, int kRows, int kStrips>
HWY_INLINE void AddTerms(typename Dots::Sums (&sums)[kRows][kStrips], int64_t count,
                         const std::byte*& rounded, int64_t stride, const std::byte*& numbers,
                         int64_t strip_bytes, const std::byte*& ahead, int64_t pace) {
  const std::byte* const end = rounded + count;
  do {
    for (int line = 0; line < (kRows == 1 ? DivideRoundingUp(kStrips * kLanes * kBits, 64) : 1);
         ++line)
      __builtin_prefetch(ahead + 64 * line, 0, 2);
    ahead += pace;
#pragma GCC unroll 2
    for (int half = 0; half < 2; ++half, rounded += 4) {
      Ints words[kStrips];
      for (int j = 0; j < kStrips; ++j) {
        words[j] = WordsAt(numbers + j * strip_bytes + (kBits == 8 ? half * kWordBytes : 0));
        if constexpr (kBits == 4)
          words[j] =
              (half == 0 ? words[j] : hn::ShiftRight<4>(words[j])) & hn::Set(kInts, 0x0f0f0f0f);
      }
      for (int i = 0; i < kRows; ++i) {
        const Ints terms = hn::Set(kInts, Unaligned<int32_t>(rounded + i * stride));
        for (int j = 0; j < kStrips; ++j) sums[i][j] = Dots::Add(sums[i][j], words[j], terms);
      }
    }
    numbers += kBits / 4 * kWordBytes;
  } while (rounded != end);
}

// Some rows times some strips, from that column on.
template <class Dots, int kBits, int kRows, int kStrips>
HWY_NOINLINE void MultiplyBlock(const std::byte* rounded, const QuantizedMatrix& weights,
                                const Matrix& out, int64_t column, int64_t columns,
                                const std::byte* ahead, int64_t pace) {
  const int64_t groups = weights.layout.groups(), padded = weights.layout.padded_group();
  const int64_t stride = groups * weights.layout.rounded_group_bytes();
  const int64_t strip_bytes = kLanes == kPanelRows ? weights.layout.panel_bytes() : 4 * kLanes;
  const std::byte* numbers = NumbersOfStrip(weights, column);
  const auto add = [&](auto& sums, int64_t count) HWY_ATTR __attribute__((always_inline)) {
    AddTerms<Dots, kBits>(sums, count, rounded, stride, numbers, strip_bytes, ahead, pace);
  };
  Floats totals[kRows][kStrips];
  for (auto& row : totals) std::fill_n(row, kStrips, hn::Zero(kFloats));
  for (int64_t group = 0; group < groups; ++group, rounded += 8) {
    const std::byte* const tail = rounded + padded;
    const auto excess = [&](int row) HWY_ATTR {
      return hn::Set(kInts, Dots::kIsCentered ? 0 : Unaligned<int32_t>(tail + row * stride + 4));
    };
    Ints sums[kRows][kStrips];
    if constexpr (std::is_same_v<typename Dots::Sums, Ints>) {
      for (int i = 0; i < kRows; ++i) {
        for (int j = 0; j < kStrips; ++j) sums[i][j] = excess(i);
      }
      add(sums, padded);
    } else {
      const auto add_piece = [&](bool is_first) HWY_ATTR __attribute__((always_inline)) {
        Shorts narrow[kRows][kStrips];
        for (auto& row : narrow) std::fill_n(row, kStrips, hn::Zero(kShorts));
        add(narrow, std::min(tail - rounded, Dots::kMostTerms));
#pragma GCC unroll 4
        for (int i = 0; i < kRows; ++i) {
          for (int j = 0; j < kStrips; ++j)
            sums[i][j] = Widened(narrow[i][j]) + (is_first ? excess(i) : sums[i][j]);
        }
      };
      add_piece(true);
      while (HWY_UNLIKELY(rounded != tail)) add_piece(false);
    }
#pragma GCC unroll 3
    for (int j = 0; j < kStrips; ++j) {
      const Floats scales = ScalesOfStrip(weights, groups, column + j * kLanes, group);
#pragma GCC unroll 4
      for (int i = 0; i < kRows; ++i) {
        const Floats both = scales * hn::Set(kFloats, Unaligned<float>(rounded + i * stride));
        totals[i][j] = hn::MulAdd(hn::ConvertTo(kFloats, sums[i][j]), both, totals[i][j]);
      }
    }
  }
  auto* const first = reinterpret_cast<float*>(out.data);
  const int64_t row_stride = out.row_stride;
#pragma GCC unroll 4
  for (int i = 0; i < kRows; ++i) {
#pragma GCC unroll 3
    for (int j = 0; j < kStrips; ++j) {
      const int64_t at = column + j * kLanes;
      StoreUpTo(totals[i][j], kFloats, first + i * row_stride + at, columns - at);
    }
  }
}

template <class Dots, int kBits, int kStrips = kMostStrips>
void MultiplyStrips(const std::byte* rounded, const QuantizedMatrix& weights, const Matrix& out,
                    int64_t rows, int64_t column, int64_t columns) {
  if constexpr (kStrips > 1) {
    if (columns - column <= (kStrips - 1) * kLanes)
      return MultiplyStrips<Dots, kBits, kStrips - 1>(rounded, weights, out, rows, column, columns);
  }
  constexpr std::array kBlocks = {
      MultiplyBlock<Dots, kBits, 1, kStrips>, MultiplyBlock<Dots, kBits, 2, kStrips>,
      MultiplyBlock<Dots, kBits, 3, kStrips>, MultiplyBlock<Dots, kBits, 4, kStrips>};
  static_assert(kBlocks.size() == kRoundedRows);
  const QuantizedLayout& layout = weights.layout;
  // The blocks of rows take turns to fetch the next strips.
  const int64_t blocks = DivideRoundingUp(rows, kRoundedRows);
  const int64_t bytes = layout.panel_bytes() * kStrips * kLanes / kPanelRows;
  const int64_t pace = DivideRoundingUp(kStrips * kLanes * kBits, blocks);
  const QuantizedMatrix next = weights.From(RoundUp(column + kStrips * kLanes, kPanelRows));
  const std::byte* ahead = next.numbers + column % kPanelRows * layout.panel_bytes() / kPanelRows;
  const int64_t scale_bytes = kStrips * kLanes * layout.groups() * SizeOf(weights.scale_type);
  for (int64_t at = 0; at < scale_bytes; at += 64) __builtin_prefetch(next.scales + at, 0, 2);
  for (int64_t row = 0; row < rows; row += kRoundedRows, ahead += bytes / blocks) {
    kBlocks[std::min(rows - row, kRoundedRows) - 1](
        rounded + row * layout.groups() * layout.rounded_group_bytes(), weights, out.At(row, 0),
        column, columns, ahead, pace);
  }
}

template <class Dots, int kBits>
void MultiplyRounded(const std::byte* rounded, const QuantizedMatrix& weights, const Matrix& out,
                     int64_t rows, int64_t columns) {
  for (int64_t column = 0; column < columns; column += kMostStrips * kLanes)
    MultiplyStrips<Dots, kBits>(rounded, weights, out, rows, column, columns);
}

RoundedMultiplier FindRoundedMultiplier(int64_t bits) {
#if HWY_TARGET == HWY_AVX3
  if (HasByteDots()) return bits == 8 ? MultiplyRounded<ByteDots, 8> : MultiplyRounded<ByteDots, 4>;
#endif
  return bits == 8 ? MultiplyRounded<BytePairs, 8> : MultiplyRounded<NibblePairs, 4>;
}

HWY_INLINE Floats RoundedTo(DType dtype, Floats x) {
  if (SizeOf(dtype) > 2) return x;
  if (dtype == bf16)
    return hn::PromoteTo(kFloats,
                         hn::DemoteTo(hn::Rebind<hwy::bfloat16_t, decltype(kFloats)>(), x));
  return hn::PromoteTo(kFloats, hn::DemoteTo(hn::Rebind<hwy::float16_t, decltype(kFloats)>(), x));
}

void DecodeStrips(const QuantizedMatrix& weights, DType dtype, int64_t first, int64_t terms,
                  int64_t rows, const Matrix& out) {
  const QuantizedLayout layout = weights.layout;
  const int64_t groups = layout.groups(), group_bytes = layout.words() * kWordBytes;
  const bool has_nibbles = layout.bits == 4;
  const Ints mask = hn::Set(kInts, 2 * layout.zero() - 1), zero = hn::Set(kInts, layout.zero());
  for (int64_t row = 0; row < rows; row += kLanes) {
    float* to = reinterpret_cast<float*>(out.data) + row;
    for (int64_t group = first / layout.group, at = first % layout.group, left = terms; left > 0;
         ++group, at = 0) {
      const std::byte* const numbers = NumbersOfStrip(weights, row) + group * group_bytes;
      const Floats scales = ScalesOfStrip(weights, groups, row, group);
      for (; at < layout.group && left > 0; ++at, --left, to += out.row_stride) {
        const Ints words = WordsAt(numbers + (at >> (has_nibbles ? 3 : 2)) * kWordBytes);
        const auto shift = static_cast<int>((at & 3) * 8 + (has_nibbles ? at & 4 : 0));
        const Floats number =
            hn::ConvertTo(kFloats, (hn::ShiftRightSame(words, shift) & mask) - zero);
        hn::StoreU(RoundedTo(dtype, number * scales), kFloats, to);
      }
    }
  }
}

HWY_INLINE Floats LoadUpTo(const float* from, int64_t count) {
  return count >= kLanes ? hn::LoadU(kFloats, from)
                         : hn::LoadN(kFloats, from, std::max<int64_t>(count, 0));
}

void RoundRow(const QuantizedLayout& layout, const float* row, std::byte* out) {
  constexpr hn::Rebind<int8_t, decltype(kInts)> kNarrow;
  const int64_t padded = layout.padded_group();
  for (int64_t first = 0; first < layout.length; first += layout.group, out += padded + 8) {
    const int64_t count = std::min(layout.group, layout.length - first);
    Ints peaks = hn::Zero(kInts);  // As integers, a NaN is above the rest.
    for (int64_t at = 0; at < count; at += kLanes)
      peaks = hn::Max(peaks, hn::BitCast(kInts, hn::Abs(LoadUpTo(row + first + at, count - at))));
    const auto peak = std::bit_cast<float>(hn::ReduceMax(kInts, peaks));
    const float scale = std::isfinite(peak) ? peak / 127 : NAN;
    const Floats divisor = hn::Set(kFloats, scale > 0 ? scale : 1), limit = hn::Set(kFloats, 127);
    Ints sums = hn::Zero(kInts);
    for (int64_t at = 0; at < padded; at += kLanes) {
      const Floats exact = LoadUpTo(row + first + at, count - at) / divisor;
      const Ints numbers = hn::NearestInt(hn::Clamp(exact, hn::Neg(limit), limit));
      sums += numbers;
      StoreUpTo(hn::DemoteTo(kNarrow, numbers), kNarrow, reinterpret_cast<int8_t*>(out) + at,
                padded - at);
    }
    const auto excess = static_cast<int32_t>(-layout.zero() * hn::ReduceSum(kInts, sums));
    std::memcpy(out + padded, &scale, 4);
    std::memcpy(out + padded + 4, &excess, 4);
  }
}

}  // namespace lull::kernels::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lull::kernels::cpu {

RoundedMultiplier RoundedMultiplierFor(int64_t bits) {
  return LULL_DISPATCH(FindRoundedMultiplier)(bits);
}

void Decode(const QuantizedMatrix& weights, DType dtype, int64_t first, int64_t terms, int64_t rows,
            const Matrix& out) {
  LULL_DISPATCH(DecodeStrips)(weights, dtype, first, terms, rows, out);
}

void RoundGroups(const QuantizedLayout& layout, const float* row, std::byte* out) {
  LULL_DISPATCH(RoundRow)(layout, row, out);
}

}  // namespace lull::kernels::cpu
#endif
