#include "kernels/cpu/ops/draws.h"

#include <bit>
#include <limits>

#include "kernels/cpu/isa.h"
#include "kernels/ir/philox.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/ops/draws.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace lull::kernels::cpu::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;

using Lanes64 = hn::ScalableTag<uint64_t>;
using Lanes32 = hn::ScalableTag<uint32_t>;
using Doubles = hn::ScalableTag<double>;
using Vector64 = hn::Vec<Lanes64>;

HWY_INLINE Vector64 MultiplyLowHalves(Vector64 a, Vector64 b) {
  return hn::MulEven(hn::BitCast(Lanes32(), a), hn::BitCast(Lanes32(), b));
}

HWY_INLINE Vector64 LowHalf(Vector64 a) { return hn::And(a, hn::Set(Lanes64(), 0xffffffff)); }

// Calls use(i, words) for each vector of blocks from number i on. Each word is the low half of a
// lane, whose high half may be anything.
template <class Use>
HWY_INLINE void ForEachVector(const PhiloxBlocks& blocks, const Use& use) {
  // A round waits for the one before it, so several vectors go in step.
  constexpr int kInStep = HWY_TARGET <= HWY_AVX3 ? 4 : 2;
  const Lanes64 d;
  const auto lanes = static_cast<int64_t>(hn::Lanes(d));
  const uint64_t key = blocks.key;
  for (int64_t at = 0; at < blocks.count; at += kInStep * lanes) {
    Vector64 words[kInStep][4];
    for (int i = 0; i < kInStep; ++i) {
      words[i][0] = hn::Iota(d, blocks.first + at + i * lanes);
      words[i][1] = hn::ShiftRight<32>(words[i][0]);
      words[i][2] = hn::Set(d, blocks.draw);
      words[i][3] = hn::ShiftRight<32>(words[i][2]);
    }
    for (uint64_t round = 0; round < kPhiloxRounds; ++round) {
      for (auto& w : words) {
        const auto left = MultiplyLowHalves(w[0], hn::Set(d, kPhiloxFactors[0]));
        const auto right = MultiplyLowHalves(w[2], hn::Set(d, kPhiloxFactors[1]));
        w[0] =
            hn::Xor3(hn::ShiftRight<32>(right), w[1], hn::Set(d, key + round * kPhiloxKeySteps[0]));
        w[2] = hn::Xor3(hn::ShiftRight<32>(left), w[3],
                        hn::Set(d, (key >> 32) + round * kPhiloxKeySteps[1]));
        w[1] = right;
        w[3] = left;
      }
    }
#pragma GCC unroll 4
    for (int i = 0; i < kInStep; ++i) use(at + i * lanes, words[i]);
  }
}

template <class T>
HWY_INLINE Vector64 UniformsOf(Vector64 low, Vector64 high) {
  const hn::ScalableTag<T> d;
  const hn::RebindToUnsigned<decltype(d)> bits;
  constexpr int kDigits = std::numeric_limits<T>::digits;
  const auto kept = hn::ShiftRight<8 * sizeof(T) - kDigits>(
      hn::BitCast(bits, hn::Or(hn::ShiftLeft<32>(high), LowHalf(low))));
  const auto whole = hn::ConvertTo(d, hn::BitCast(hn::RebindToSigned<decltype(d)>(), kept));
  return hn::BitCast(Lanes64(), hn::Mul(whole, hn::Set(d, T{1} / (uint64_t{1} << kDigits))));
}

template <class T>
void WriteUniforms(const PhiloxBlocks& blocks, std::byte* out) {
  ForEachVector(blocks, [out](int64_t at, const Vector64* w) HWY_ATTR {
    hn::StoreInterleaved2(UniformsOf<T>(w[0], w[1]), UniformsOf<T>(w[2], w[3]), Lanes64(),
                          reinterpret_cast<uint64_t*>(out) + 2 * at);
  });
}

void Uniforms(const PhiloxBlocks& blocks, DType dtype, std::byte* out) {
  dtype == f32 ? WriteUniforms<float>(blocks, out) : WriteUniforms<double>(blocks, out);
}

// Long division by limits below 2^31, a word at a time. The estimate of each quotient is a little
// low, so it is right or one short.
void Remainders(const PhiloxBlocks& blocks, uint64_t limit, uint64_t step, int64_t* out) {
  const Lanes64 d;
  const hn::RebindToSigned<Lanes64> integers;
  const auto as_double = [&](Vector64 x) HWY_ATTR {
    return hn::ConvertTo(Doubles(), hn::BitCast(integers, x));
  };
  ForEachVector(blocks, [&](int64_t at, const Vector64* w) HWY_ATTR {
    const Vector64 limits = step == 0 ? hn::Set(d, limit) : hn::Iota(d, limit + at);
    const auto inverse = hn::Div(hn::Set(Doubles(), 1 - 0x1p-48), as_double(limits));
    Vector64 rest = hn::Zero(d);
    for (int word = 3; word >= 0; --word) {
      const Vector64 dividend = hn::Or(hn::ShiftLeft<32>(rest), LowHalf(w[word]));
      const auto quotient = hn::ConvertInRangeTo(integers, hn::Mul(as_double(dividend), inverse));
      rest = hn::Sub(dividend, MultiplyLowHalves(hn::BitCast(d, quotient), limits));
      rest = hn::Min(rest, hn::Sub(rest, limits));
    }
    hn::StoreU(hn::BitCast(integers, rest), integers, out + at);
  });
}

}  // namespace lull::kernels::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lull::kernels::cpu {

void DrawUniform(const PhiloxBlocks& blocks, DType dtype, std::byte* out) {
  static auto* const uniforms = LULL_DISPATCH(Uniforms);
  uniforms(blocks, dtype, out);
}

void DrawBelow(const PhiloxBlocks& blocks, uint64_t limit, uint64_t step, int64_t* out) {
  static auto* const remainders = LULL_DISPATCH(Remainders);
  if (limit + step * blocks.count < uint64_t{1} << 31) return remainders(blocks, limit, step, out);
  for (int64_t i = 0; i < blocks.count; ++i) {
    const auto block =
        std::bit_cast<__uint128_t>(Philox(blocks.key, blocks.first + i, blocks.draw));
    out[i] = static_cast<int64_t>(block % (limit + step * i));
  }
}

}  // namespace lull::kernels::cpu
#endif
