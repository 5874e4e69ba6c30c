#include "kernels/cpu/ops/philox_blocks.h"

#include "kernels/cpu/isa.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/ops/philox_blocks.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace lull::kernels::cpu::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;

// Each word is the low half of a 64-bit lane, whose high half is never used.
PhiloxRun Blocks(uint64_t key, uint64_t first, uint64_t counter_high) {
  const hn::ScalableTag<uint64_t> d;
  const hn::Repartition<uint32_t, decltype(d)> halves;
  PhiloxRun run;
  for (size_t at = 0; at < run.size(); at += hn::Lanes(d)) {
    auto w0 = hn::Iota(d, first + at);
    auto w1 = hn::ShiftRight<32>(w0);
    auto w2 = hn::Set(d, counter_high);
    auto w3 = hn::ShiftRight<32>(w2);
    for (uint64_t round = 0; round < kPhiloxRounds; ++round) {
      const auto left = hn::MulEven(hn::BitCast(halves, w0), hn::Set(halves, kPhiloxFactors[0]));
      const auto right = hn::MulEven(hn::BitCast(halves, w2), hn::Set(halves, kPhiloxFactors[1]));
      w0 = hn::Xor3(hn::ShiftRight<32>(right), w1, hn::Set(d, key + round * kPhiloxKeySteps[0]));
      w2 = hn::Xor3(hn::ShiftRight<32>(left), w3,
                    hn::Set(d, (key >> 32) + round * kPhiloxKeySteps[1]));
      w1 = right;
      w3 = left;
    }
    const auto low = hn::Set(d, 0xffffffff);
    HWY_ALIGN uint64_t pairs[2 * hn::MaxLanes(d)];
    hn::StoreInterleaved2(hn::OrAnd(hn::ShiftLeft<32>(w1), w0, low),
                          hn::OrAnd(hn::ShiftLeft<32>(w3), w2, low), d, pairs);
    hwy::CopyBytes<sizeof pairs>(pairs, run.data() + at);
  }
  return run;
}

}  // namespace lull::kernels::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lull::kernels::cpu {

PhiloxRun PhiloxBlocks(uint64_t key, uint64_t first, uint64_t counter_high) {
  static auto* const blocks = LULL_DISPATCH(Blocks);
  return blocks(key, first, counter_high);
}

}  // namespace lull::kernels::cpu
#endif
