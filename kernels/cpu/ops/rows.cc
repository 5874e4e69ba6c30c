#include "kernels/cpu/ops/rows.h"

#include <cstring>

#include "kernels/cpu/isa.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/ops/rows.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace lull::kernels::cpu::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;

// From about 2 KB on, memcpy uses an instruction that on Zen takes ten times as long if the two
// addresses are a little apart within their pages, as they are for a pad.
void CopyRow(std::byte* to, const std::byte* from, int64_t bytes) {
  constexpr int64_t kMinBytes = 2048, kMaxBytes = 4 << 20;
  if (bytes < kMinBytes || bytes > kMaxBytes) {
    std::memcpy(to, from, bytes);
    return;
  }
  const hn::ScalableTag<uint8_t> d;
  const auto copy = [&](int64_t at) HWY_ATTR {
    hn::StoreU(hn::LoadU(d, reinterpret_cast<const uint8_t*>(from) + at), d,
               reinterpret_cast<uint8_t*>(to) + at);
  };
  const auto lanes = static_cast<int64_t>(hn::Lanes(d));
  copy(0);
#pragma GCC unroll 4
  for (int64_t at = lanes - reinterpret_cast<uintptr_t>(to) % lanes; at < bytes - lanes;
       at += lanes)
    copy(at);
  copy(bytes - lanes);
}

template <class T>
void AddRow(std::byte* to, const std::byte* from, int64_t bytes) {
  const hn::ScalableTag<T> d;
  auto* out = reinterpret_cast<T*>(to);
  const auto* in = reinterpret_cast<const T*>(from);
  const size_t count = bytes / sizeof(T);
  const size_t lanes = hn::Lanes(d);
  size_t i = 0;
#pragma GCC unroll 4
  for (const size_t whole = count - count % lanes; i < whole; i += lanes) {
    hn::StoreU(hn::Add(hn::LoadU(d, out + i), hn::LoadU(d, in + i)), d, out + i);
  }
  for (; i < count; ++i) out[i] += in[i];
}

int64_t SelectWithin(const int64_t* indices, int64_t first, int64_t end, int64_t low, int64_t high,
                     int64_t* chosen) {
  const hn::ScalableTag<int64_t> d;
  const auto lanes = static_cast<int64_t>(hn::Lanes(d));
  int64_t count = 0;
  for (; first + lanes <= end; first += lanes) {
    const auto own = hn::LoadU(d, indices + first);
    const auto is_within = hn::And(hn::Ge(own, hn::Set(d, low)), hn::Lt(own, hn::Set(d, high)));
    hn::StoreU(hn::Compress(hn::Iota(d, first), is_within), d, chosen + count);
    count += hn::CountTrue(d, is_within);
  }
  for (; first < end; ++first) {
    if (low <= indices[first] && indices[first] < high) chosen[count++] = first;
  }
  return count;
}

RowWriter FindAdder(DType lane) {
  if (lane == f32) return AddRow<float>;
  if (lane == f64) return AddRow<double>;
  return lane == i32 ? AddRow<uint32_t> : AddRow<uint64_t>;
}

}  // namespace lull::kernels::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lull::kernels::cpu {

int64_t IndicesWithin(const int64_t* indices, int64_t first, int64_t end, int64_t low, int64_t high,
                      int64_t* chosen) {
  static auto* const select = LULL_DISPATCH(SelectWithin);
  return select(indices, first, end, low, high, chosen);
}

RowWriter RowCopier() { return LULL_DISPATCH(CopyRow); }
RowWriter RowAdder(DType lane) { return LULL_DISPATCH(FindAdder)(lane); }

}  // namespace lull::kernels::cpu
#endif
