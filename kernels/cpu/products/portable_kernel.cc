// The micro-kernels in Highway, for processors, types and systems that have no generated ones.
#include <algorithm>
#include <array>

#include "kernels/cpu/isa.h"
#include "kernels/cpu/products/micro_kernel.h"
#include "kernels/cpu/products/pack.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/products/portable_kernel.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace lull::kernels::cpu::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;

constexpr int kBlockRows = 4;

// Gives runs of a stored type as lanes: where they lie, or widened into a buffer.
template <class T>
class Lanes {
 public:
  static constexpr int64_t kMost = 256;

  Lanes(DType stored, DType lane)
      : bytes_(SizeOf(stored)),
        widen_(stored == lane ? nullptr : Widener(stored, lane, sizeof(T))) {}

  const T* operator()(const std::byte* data, int64_t first, int64_t count) {
    if (widen_ == nullptr) return reinterpret_cast<const T*>(data) + first;
    widen_({reinterpret_cast<std::byte*>(buffer_.data())},
           {const_cast<std::byte*>(data) + first * bytes_}, 1, count);
    return buffer_.data();
  }

 private:
  int64_t bytes_;
  BlockCopier widen_;
  std::array<T, kMost> buffer_;
};

// Up to two vectors of columns of up to four rows. The last row stands for any that are missing.
template <class T, bool kLanewise, bool kIsWhole>
HWY_NOINLINE void MultiplyBlock(const MicroTile& tile, int64_t first_row, int64_t panel,
                                int64_t column) {
  const hn::ScalableTag<T> d;
  constexpr int64_t kLanes = hn::MaxLanes(d);
  const MicroKernelSpec& spec = *tile.spec;
  const int64_t count = std::min(2 * kLanes, tile.columns - column),
                at = panel * tile.columns + column;
  const auto part = [count](int half) { return std::max<int64_t>(count - half * kLanes, 0); };
  const auto load = [&](const T* from, int half) HWY_ATTR {
    return kIsWhole ? hn::LoadU(d, from + half * kLanes)
                    : hn::LoadN(d, from + half * kLanes, part(half));
  };
  Lanes<T> a_lanes(kLanewise ? spec.a : spec.lane, spec.lane);
  Lanes<T> b_lanes(spec.form == Form::kPanels ? spec.lane : spec.b, spec.lane);
  hn::Vec<decltype(d)> sums[kBlockRows][2];
  for (auto& row : sums) row[0] = row[1] = hn::Zero(d);
  const std::byte* b = tile.b + panel * tile.panel_stride;
  for (int64_t segment = 0; segment < tile.segments; ++segment) {
    const std::byte* const* table = tile.a + segment * tile.segment_stride / 8;
    std::array<const std::byte*, kBlockRows> a;
    for (int row = 0; row < kBlockRows; ++row)
      a[row] = table[std::min(first_row + row, tile.rows - 1)] + tile.a_offset;
    for (int64_t k = 0; k < tile.depth; ++k, b += tile.b_stride) {
      const T* factors = b_lanes(b, column, count);
      const auto left = load(factors, 0), right = load(factors, 1);
      HWY_UNROLL(4)
      for (int row = 0; row < kBlockRows; ++row) {
        const T* terms = kLanewise ? a_lanes(a[row], at, count)
                                   : reinterpret_cast<const T*>(a[row] + k * tile.a_step);
        sums[row][0] =
            hn::MulAdd(kLanewise ? load(terms, 0) : hn::Set(d, *terms), left, sums[row][0]);
        sums[row][1] =
            hn::MulAdd(kLanewise ? load(terms, 1) : hn::Set(d, *terms), right, sums[row][1]);
      }
    }
  }
  HWY_UNROLL(8)
  for (int i = 0; i < 2 * kBlockRows; ++i) {
    if (first_row + i / 2 >= tile.rows) break;
    T* const c = reinterpret_cast<T*>(tile.c + (first_row + i / 2) * tile.c_stride) + at;
    const auto sum = sums[i / 2][i % 2];
    hn::StoreN(tile.add != 0 ? hn::Add(sum, load(c, i % 2)) : sum, d, c + i % 2 * kLanes,
               part(i % 2));
  }
}

template <class T, bool kLanewise>
void MultiplyAlongColumns(MicroTile& tile) {
  constexpr int64_t kStep = 2 * hn::MaxLanes(hn::ScalableTag<T>());
  for (int64_t panel = 0; panel < tile.panels; ++panel) {
    for (int64_t row = 0; row < tile.rows; row += kBlockRows) {
      for (int64_t column = 0; column < tile.columns; column += kStep)
        (column + kStep <= tile.columns
             ? MultiplyBlock<T, kLanewise, true>
             : MultiplyBlock<T, kLanewise, false>)(tile, row, panel, column);
    }
  }
}

template <class T>
void MultiplyByDots(MicroTile& tile) {
  const hn::ScalableTag<T> d;
  constexpr int64_t kLanes = hn::MaxLanes(d);
  Lanes<T> b_lanes(tile.spec->b, tile.spec->lane);
  for (int64_t column = 0; column < tile.panels * tile.columns; ++column) {
    for (int64_t row = 0; row < tile.rows; ++row) {
      auto total = hn::Zero(d);
      for (int64_t first = 0; first < tile.depth; first += Lanes<T>::kMost) {
        const int64_t count = std::min(Lanes<T>::kMost, tile.depth - first);
        const T* a = reinterpret_cast<const T*>(tile.a[row] + tile.a_offset) + first;
        const T* b = b_lanes(tile.b + column * tile.b_stride, first, count);
        auto sum = hn::Zero(d);
        int64_t at = 0;
        for (; at + kLanes <= count; at += kLanes)
          sum = hn::MulAdd(hn::LoadU(d, a + at), hn::LoadU(d, b + at), sum);
        if (at < count)
          sum = hn::MulAdd(hn::LoadN(d, a + at, count - at), hn::LoadN(d, b + at, count - at), sum);
        total = hn::Add(total, sum);
      }
      T& c = reinterpret_cast<T*>(tile.c + row * tile.c_stride)[column];
      c = tile.add != 0 ? hwy::AddWithWraparound(c, hn::ReduceSum(d, total))
                        : hn::ReduceSum(d, total);
    }
  }
}

MicroKernel FindPortableKernel(Form form, DType lane) {
  return VisitLane(lane, [form]<class T>(T) -> MicroKernel {
    if (form == Form::kDots) return MultiplyByDots<T>;
    return form == Form::kLanewise ? MultiplyAlongColumns<T, true> : MultiplyAlongColumns<T, false>;
  });
}

}  // namespace lull::kernels::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lull::kernels::cpu {

MicroKernel PortableKernel(Form form, DType lane) {
  return LULL_DISPATCH(FindPortableKernel)(form, lane);
}

}  // namespace lull::kernels::cpu
#endif
