// Where flags are set, by compacting vectors of positions.
#include <algorithm>
#include <cstring>

#include "kernels/cpu/bind.h"
#include "kernels/cpu/isa.h"
#include "kernels/cpu/ranges.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/ops/positions.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace lull::kernels::cpu::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;

void FindPositions(const uint8_t* flags, int64_t length, int64_t* out, int64_t capacity) {
  const hn::ScalableTag<uint8_t> bytes;
  const hn::ScalableTag<int64_t> d;
  const hn::Rebind<uint8_t, decltype(d)> few_bytes;
  const auto run = static_cast<int64_t>(hn::Lanes(bytes));
  int64_t at = 0, found = 0;
  // A store may write a whole vector, so the last few go one by one.
  for (; at + run <= length && found + run <= capacity; at += run) {
    if (hn::AllTrue(bytes, hn::Eq(hn::LoadU(bytes, flags + at), hn::Zero(bytes)))) continue;
    for (int64_t first = at; first < at + run; first += hn::Lanes(d)) {
      const auto is_set =
          hn::Ne(hn::PromoteTo(d, hn::LoadU(few_bytes, flags + first)), hn::Zero(d));
      hn::StoreU(hn::Compress(hn::Iota(d, first), is_set), d, out + found);
      found += hn::CountTrue(d, is_set);
    }
  }
  while (found < capacity) {
    const void* next = std::memchr(flags + at, 1, length - at);
    if (next == nullptr) break;
    at = static_cast<const uint8_t*>(next) - flags;
    out[found++] = at++;
  }
  std::fill(out + found, out + capacity, 0);
}

}  // namespace lull::kernels::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lull::kernels::cpu {

Executable BindKernel(const PositionsKernel& kernel) {
  const auto body = [kernel, find = LULL_DISPATCH(FindPositions)](const Frame& frame, int64_t begin,
                                                                  int64_t end) {
    for (int64_t row = begin; row < end; ++row) {
      find(Elements<uint8_t>(kernel.flags, frame) + row * kernel.length, kernel.length,
           Elements<int64_t>(kernel.out, frame) + row * kernel.capacity, kernel.capacity);
    }
  };
  return OverRanges(kernel.rows, 0.2 * static_cast<double>(kernel.length), body);
}

}  // namespace lull::kernels::cpu
#endif
