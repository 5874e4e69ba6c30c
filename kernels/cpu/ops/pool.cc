// Pools, a vector of channels at a time.
#include <algorithm>
#include <cstdint>

#include "kernels/cpu/bind.h"
#include "kernels/cpu/isa.h"
#include "kernels/cpu/ranges.h"
#include "kernels/ir/loop_nest.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/ops/pool.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace lull::kernels::cpu::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;

// The elements under the window at one place. No pool is dilated.
struct Covered {
  Covered(const SweepAxis& axis, int64_t place) {
    if (axis.stride == 0) {
      first = place * axis.length / axis.places;
      end = DivideRoundingUp((place + 1) * axis.length, axis.places);
    } else {
      const int64_t start = place * axis.stride - axis.padding;
      first = std::max<int64_t>(start, 0);
      end = std::min(start + axis.size, axis.length);
    }
  }

  int64_t first, end;
};

// One place's window, over one vector of channels. Pointers are to its first element. A kSide above
// 0 says that it is a square of that side, over a whole vector.
template <class T, int kSide>
struct Window {
  using D = hn::ScalableTag<T>;
  using Numbers = hn::RebindToSigned<D>;

  int64_t any_rows, any_columns, row_stride, column_stride;
  size_t channels;

  int64_t rows() const { return kSide > 0 ? kSide : any_rows; }
  int64_t columns() const { return kSide > 0 ? kSide : any_columns; }

  HWY_INLINE hn::Vec<D> Load(const T* at) const {
    return kSide > 0 ? hn::LoadU(D(), at) : hn::LoadN(D(), at, channels);
  }
  HWY_INLINE void Store(hn::Vec<D> value, T* at) const {
    kSide > 0 ? hn::StoreU(value, D(), at) : hn::StoreN(value, D(), at, channels);
  }
  HWY_INLINE void Add(hn::Vec<D> value, T* at, bool fresh) const {
    Store(hn::Add(fresh ? hn::Zero(D()) : Load(at), value), at);
  }

  // Calls visit(an element's offset, its number).
  template <class Visitor>
  HWY_INLINE void ForEach(const Visitor& visit) const {
    auto number = hn::Zero(Numbers());
    const int64_t height = rows();
    const int64_t width = columns();
    HWY_UNROLL(3)
    for (int64_t row = 0; row < height; ++row) {
      HWY_UNROLL(3)
      for (int64_t column = 0; column < width; ++column) {
        visit(row * row_stride + column * column_stride, number);
        number = hn::Add(number, hn::Set(Numbers(), 1));
      }
    }
  }

  // The window below. Rows that are read side by side defeat the processor's own prefetching.
  HWY_INLINE void FetchAhead(const T* at) const {
    if (kSide == 0) return;
    ForEach([&](int64_t offset, hn::Vec<Numbers>)
                HWY_ATTR { __builtin_prefetch(at + offset + kSide * row_stride); });
  }

  // Calls take(offset, number, the channels in which that element is the largest so far).
  template <class Taker>
  HWY_INLINE void FindLargest(const T* guide, const Taker& take) const {
    auto best = Load(guide);
    ForEach([&](int64_t offset, hn::Vec<Numbers> number) HWY_ATTR {
      const auto next = Load(guide + offset);
      const auto wins = hn::Or(hn::Gt(next, best), hn::Not(hn::Eq(next, next)));
      best = hn::IfThenElse(wins, next, best);
      take(offset, number, wins);
    });
  }

  HWY_INLINE hn::Vec<D> AtLargest(const T* values, const T* guide) const {
    auto chosen = Load(values);
    FindLargest(guide, [&](int64_t offset, hn::Vec<Numbers>, hn::Mask<D> wins) HWY_ATTR {
      chosen = hn::IfThenElse(wins, Load(values + offset), chosen);
    });
    return hn::Add(chosen, hn::Zero(D()));
  }

  // In blocks, as any long sum.
  HWY_INLINE hn::Vec<D> Sum(const T* values) const {
    auto total = hn::Zero(D()), part = total;
    int64_t terms = 0;
    for (int64_t row = 0; row < rows(); ++row) {
      for (int64_t first = 0; first < columns(); first += kMaxBlockRows) {
        const int64_t end = std::min(columns(), first + kMaxBlockRows);
        for (int64_t column = first; column < end; ++column)
          part = hn::Add(part, Load(values + row * row_stride + column * column_stride));
        if ((terms += end - first) < kMaxBlockRows) continue;
        total = hn::Add(total, part);
        part = hn::Zero(D());
        terms = 0;
      }
    }
    return hn::Add(total, part);
  }

  HWY_INLINE void AddAtLargest(hn::Vec<D> value, const T* guide, T* out, bool fresh) const {
    auto chosen = hn::Zero(Numbers());
    FindLargest(guide, [&](int64_t, hn::Vec<Numbers> number, hn::Mask<D> wins) HWY_ATTR {
      chosen = hn::IfThenElse(hn::RebindMask(Numbers(), wins), number, chosen);
    });
    ForEach([&](int64_t offset, hn::Vec<Numbers> number) HWY_ATTR {
      const auto here = hn::RebindMask(D(), hn::Eq(number, chosen));
      Add(hn::IfThenElseZero(here, value), out + offset, fresh);
    });
  }

  HWY_INLINE void AddToAll(hn::Vec<D> value, T* out, bool fresh) const {
    ForEach([&](int64_t offset, hn::Vec<Numbers>) HWY_ATTR { Add(value, out + offset, fresh); });
  }
};

// Calls visit(window, its offset in the images, its place's offset) along one row of places, which
// counts through the batch.
template <class T, class Visitor>
HWY_INLINE void ForEachWindow(const PoolKernel& kernel, int64_t row, const Visitor& visit) {
  constexpr int64_t kLanes = hn::MaxLanes(hn::ScalableTag<T>());
  const auto [down, across] = kernel.sweep;
  const int64_t channels = kernel.channels;
  const Covered rows(down, row % down.places);
  const int64_t top = row / down.places * down.length + rows.first;
  for (int64_t place = 0; place < across.places; ++place) {
    const Covered columns(across, place);
    const int64_t height = rows.end - rows.first;
    const int64_t width = columns.end - columns.first;
    const int64_t in_images = (top * across.length + columns.first) * channels;
    const int64_t in_places = (row * across.places + place) * channels;
    int64_t c = 0;
    const auto visit_to = [&]<int kSide>(int64_t end) HWY_ATTR {
      for (; c < end; c += kLanes) {
        visit(Window<T, kSide>{height, width, across.length * channels, channels,
                               static_cast<size_t>(std::min(kLanes, channels - c))},
              in_images + c, in_places + c);
      }
    };
    if (height == 2 && width == 2) visit_to.template operator()<2>(channels - kLanes + 1);
    if (height == 3 && width == 3) visit_to.template operator()<3>(channels - kLanes + 1);
    visit_to.template operator()<0>(channels);
  }
}

template <class T>
HWY_FLATTEN void PoolRows(const PoolKernel& kernel, const Frame& frame, int64_t begin,
                          int64_t end) {
  const T* values = Elements<T>(kernel.values, frame);
  const T* guide = kernel.guide ? Elements<T>(*kernel.guide, frame) : nullptr;
  T* out = Elements<T>(kernel.out, frame);
  for (int64_t row = begin; row < end; ++row) {
    ForEachWindow<T>(kernel, row, [=](const auto& window, int64_t from, int64_t to) HWY_ATTR {
      window.FetchAhead(values + from);
      window.Store(guide != nullptr ? window.AtLargest(values + from, guide + from)
                                    : window.Sum(values + from),
                   out + to);
    });
  }
}

// Windows may overlap, so an image is one task. Its rows are cleared just before they are needed.
template <class T>
HWY_FLATTEN void SpreadImages(const PoolKernel& kernel, const Frame& frame, int64_t begin,
                              int64_t end) {
  const SweepAxis& down = kernel.sweep[0];
  const int64_t row_size = kernel.sweep[1].length * kernel.channels;
  const T* values = Elements<T>(kernel.values, frame);
  const T* guide = kernel.guide ? Elements<T>(*kernel.guide, frame) : nullptr;
  T* out = Elements<T>(kernel.out, frame);
  const auto tiles = [](const SweepAxis& axis) {
    return axis.stride == axis.size && axis.padding == 0 && axis.size * axis.places >= axis.length;
  };
  // If each element is under exactly one window, it is written once.
  const bool fresh = tiles(down) && tiles(kernel.sweep[1]);
  int64_t cleared = begin * down.length;
  const auto clear_to = [&](int64_t row) {
    if (!fresh) std::fill(out + cleared * row_size, out + row * row_size, 0);
    cleared = row;
  };
  for (int64_t row = begin * down.places; row < end * down.places; ++row) {
    clear_to(row / down.places * down.length + Covered(down, row % down.places).end);
    ForEachWindow<T>(kernel, row, [=](const auto& window, int64_t to, int64_t from) HWY_ATTR {
      window.FetchAhead(out + to);
      if (guide != nullptr) window.FetchAhead(guide + to);
      const auto value = window.Load(values + from);
      guide != nullptr ? window.AddAtLargest(value, guide + to, out + to, fresh)
                       : window.AddToAll(value, out + to, fresh);
    });
  }
  clear_to(end * down.length);
}

using PoolFunction = void (*)(const PoolKernel&, const Frame&, int64_t, int64_t);

PoolFunction FindPool(DType dtype, bool spreads) {
  if (dtype == f32) return spreads ? SpreadImages<float> : PoolRows<float>;
  if (dtype == f64) return spreads ? SpreadImages<double> : PoolRows<double>;
  // Only a gradient spreads.
  return dtype == i32 ? PoolRows<int32_t> : PoolRows<int64_t>;
}

}  // namespace lull::kernels::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lull::kernels::cpu {

Executable BindKernel(const PoolKernel& kernel) {
  const auto& [down, across] = kernel.sweep;
  const auto covered = [](const SweepAxis& axis) {
    return static_cast<double>(axis.stride == 0 ? axis.length : axis.size * axis.places);
  };
  const double image_ns = covered(down) * covered(across) * (1 + 0.15 * kernel.channels);
  const auto body = [kernel, pool = LULL_DISPATCH(FindPool)(kernel.dtype, kernel.spreads)](
                        const Frame& frame, int64_t begin, int64_t end) {
    pool(kernel, frame, begin, end);
  };
  return kernel.spreads ? OverRanges(kernel.batch, 2 * image_ns, body)
                        : OverRanges(kernel.batch * down.places, image_ns / down.places, body);
}

}  // namespace lull::kernels::cpu
#endif
