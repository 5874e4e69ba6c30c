// Sorting, on Highway's VQSort. That is not stable, so it gets integer keys: with an element's
// index in their low bits, or of values whose order among equals cannot show.
#include "kernels/cpu/isa.h"
// After isa.h, which picks the instruction sets.
#include <hwy/contrib/sort/vqsort.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <concepts>
#include <limits>
#include <span>
#include <type_traits>
#include <utility>

#include "kernels/cpu/bind.h"
#include "kernels/cpu/ranges.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/ops/sort.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace lull::kernels::cpu::HWY_NAMESPACE {

// The loops here are plain ones, which the compiler vectorizes for each instruction set.

template <class T>
using Key = std::conditional_t<sizeof(T) == 4, int32_t, int64_t>;

// Between a float's bits and an integer in the same order, both ways.
template <class K>
HWY_INLINE K Reflect(K bits) {
  return bits ^ (bits >> (8 * sizeof(K) - 1) & std::numeric_limits<K>::max());
}

// It sorts as the value does, with both zeros equal and NaN above infinity.
template <class T>
HWY_INLINE Key<T> KeyOf(T value) {
  if constexpr (std::integral<T>) {
    return value;
  } else {
    constexpr Key<T> kLast = std::numeric_limits<Key<T>>::max();
    const auto bits = std::bit_cast<Key<T>>(value);
    const Key<T> size = bits & kLast;
    return size > std::bit_cast<Key<T>>(std::numeric_limits<T>::infinity()) ? kLast
           : size == 0                                                      ? 0
                                                                            : Reflect(bits);
  }
}

// The elements along the axis.
template <class T>
struct Line {
  const T* values;
  int64_t length, stride;
  Key<T> flip;  // All ones to reverse the order.

  HWY_INLINE Key<T> KeyAt(int64_t i) const { return KeyOf(values[i * stride]) ^ flip; }

  // Calls use(i, key), in a loop of its own for contiguous elements.
  template <class Use>
  HWY_INLINE void ForEach(int64_t begin, int64_t end, const Use& use) const {
    const T* const HWY_RESTRICT in = values;
    const Key<T> mask = flip;
    if (stride == 1) {
      for (int64_t i = begin; i < end; ++i) use(i, KeyOf(in[i]) ^ mask);
    } else {
      for (int64_t i = begin; i < end; ++i) use(i, KeyAt(i));
    }
  }
};

// The workers take the keys on either side of a median.
template <class K>
void SortKeys(K* keys, int64_t count, int workers) {
  if (workers == 1) return hwy::VQSort(keys, count, hwy::SortAscending());
  const int first_workers = workers / 2;
  const int64_t middle = count / workers * first_workers;
  hwy::VQSelect(keys, count, middle, hwy::SortAscending());
  scheduler::ParallelFor(2, 2, [=](int64_t side, int) {
    side == 0 ? SortKeys(keys, middle, first_workers)
              : SortKeys(keys + middle, count - middle, workers - first_workers);
  });
}

// Leaves the indices in `entries`. Where a key and an index do not fit a word, the key's low bits
// are left out, and those that then tie are sorted again.
template <class T>
void RankAll(const Line<T>& line, uint64_t* HWY_RESTRICT entries, int workers) {
  const int index_bits = std::bit_width<uint64_t>(line.length - 1);
  Key<T> low = std::numeric_limits<Key<T>>::min(), high = std::numeric_limits<Key<T>>::max();
  if constexpr (sizeof(T) == 8) {
    std::swap(low, high);
    line.ForEach(0, line.length, [&](int64_t, int64_t key) HWY_ATTR {
      low = std::min(low, key);
      high = std::max(high, key);
    });
  }
  const auto base = static_cast<uint64_t>(low);
  const int dropped = std::max(static_cast<int>(std::bit_width(high - base)) + index_bits - 64, 0);
  line.ForEach(0, line.length, [=](int64_t i, int64_t key) HWY_ATTR {
    entries[i] = (key - base) >> dropped << index_bits | i;
  });
  SortKeys(entries, line.length, workers);
  const uint64_t mask = (uint64_t{1} << index_bits) - 1;
  const auto order = [&](uint64_t entry) { return std::pair(line.KeyAt(entry & mask), entry); };
  for (int64_t first = 0, end = 1; dropped > 0 && first < line.length; first = end++) {
    while (end < line.length && (entries[end] ^ entries[first]) <= mask) ++end;
    const std::span ties(entries + first, entries + end);
    if (ties.size() > 1 && !std::ranges::is_sorted(ties, {}, order))
      std::ranges::sort(ties, {}, order);
  }
  for (int64_t i = 0; i < line.length; ++i) entries[i] &= mask;
}

constexpr int64_t kSkipped = 32;

bool TakesFew(int64_t count, int64_t length) { return 16 * count + 8 * kSkipped <= length; }

// A key that at least `count` elements reach. Each of some interleaved shares has a best one.
template <class T>
Key<T> BarFor(const Line<T>& line, int64_t count, Key<T>* HWY_RESTRICT bests) {
  const int64_t shares = RoundUp(4 * count, 2 * kSkipped);
  std::fill_n(bests, shares, std::numeric_limits<Key<T>>::max());
  for (int64_t at = 0; at + shares <= line.length; at += shares)
    line.ForEach(at, at + shares, [=](int64_t i, Key<T> key) HWY_ATTR {
      bests[i - at] = std::min(bests[i - at], key);
    });
  hwy::VQSort(bests, shares, hwy::SortAscending());
  return bests[count - 1];
}

// Leaves the indices of the first few in `entries`. Few elements reach the bar, so most are only
// compared, kSkipped at a time.
template <class T>
void RankFew(const Line<T>& line, int64_t count, uint64_t* entries) {
  using Candidate = std::pair<int64_t, int64_t>;
  Key<T> bar = BarFor(line, count, reinterpret_cast<Key<T>*>(entries));
  auto* const found = reinterpret_cast<Candidate*>(entries + count);
  int64_t size = 0;
  for (int64_t at = 0; at < line.length; at += kSkipped) {
    const int64_t end = std::min(at + kSkipped, line.length);
    Key<T> reached = 0;
    line.ForEach(at, end, [&](int64_t, Key<T> key) HWY_ATTR { reached |= key <= bar ? 1 : 0; });
    if (reached == 0) continue;
    line.ForEach(at, end, [&](int64_t i, Key<T> key) HWY_ATTR {
      if (key <= bar) found[size++] = {key, i};
    });
    if (size < 2 * count) continue;
    // With many ties, only a better key can still displace an earlier one.
    std::nth_element(found, found + count - 1, found + size);
    size = count;
    if (found[count - 1].first == std::numeric_limits<Key<T>>::min()) break;
    bar = static_cast<Key<T>>(found[count - 1].first - 1);
  }
  std::partial_sort(found, found + count, found + size);
  for (int64_t i = 0; i < count; ++i) entries[i] = found[i].second;
}

// Zeros and NaNs have several forms, which stay in the order that they came in.
template <class T>
void SortValues(const Line<T>& line, Key<T>* HWY_RESTRICT keys, T* out, int workers) {
  const int64_t length = line.length, stride = line.stride;
  line.ForEach(0, length, [=](int64_t i, Key<T> key) HWY_ATTR { keys[i] = key; });
  SortKeys(keys, length, workers);
  const auto value_of = [](Key<T> key) {
    return std::bit_cast<T>(std::integral<T> ? key : Reflect(key));
  };
  if (stride == 1) {
    for (int64_t i = 0; i < length; ++i) out[i] = value_of(keys[i]);
  } else {
    for (int64_t i = 0; i < length; ++i) out[i * stride] = value_of(keys[i]);
  }
  if constexpr (std::floating_point<T>) {
    for (const Key<T> shared : {Key<T>{0}, std::numeric_limits<Key<T>>::max()}) {
      Key<T> is_there = 0;
      for (int64_t i = 0; i < length; ++i) is_there |= keys[i] == shared ? 1 : 0;
      if (is_there == 0) continue;
      int64_t at = std::lower_bound(keys, keys + length, shared) - keys;
      for (int64_t i = 0; i < length; ++i) {
        if (line.KeyAt(i) == shared) out[at++ * stride] = line.values[i * stride];
      }
    }
  }
}

template <class T>
Line<T> LineOf(const AroundAxis& layout, const T* values, int64_t line, bool descending) {
  const int64_t inner = layout.inner_bytes / int64_t{sizeof(T)};
  return {values + line / inner * layout.length * inner + line % inner, layout.length, inner,
          descending ? -1 : 0};
}

void Argsort(const ArgsortKernel& kernel, const Frame& frame, int64_t number, std::byte* scratch,
             int workers) {
  VisitLane(kernel.dtype, [&]<class T>(T) HWY_ATTR {
    const Line<T> line =
        LineOf(kernel.layout, Elements<T>(kernel.values, frame), number, kernel.descending);
    auto* const entries = reinterpret_cast<uint64_t*>(scratch);
    TakesFew(kernel.count, line.length) ? RankFew(line, kernel.count, entries)
                                        : RankAll(line, entries, workers);
    const int64_t count = kernel.count, stride = line.stride;
    auto* const out =
        Elements<uint64_t>(kernel.out, frame) + number / stride * count * stride + number % stride;
    for (int64_t i = 0; i < count; ++i) out[i * stride] = entries[i];
  });
}

void Sort(const SortKernel& kernel, const Frame& frame, int64_t number, std::byte* scratch,
          int workers) {
  VisitLane(kernel.dtype, [&]<class T>(T) HWY_ATTR {
    const T* const values = Elements<T>(kernel.values, frame);
    const Line<T> line = LineOf(kernel.layout, values, number, /*descending=*/false);
    SortValues(line, reinterpret_cast<Key<T>*>(scratch),
               Elements<T>(kernel.out, frame) + (line.values - values), workers);
  });
}

}  // namespace lull::kernels::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lull::kernels::cpu {
namespace {

// The workers share out the lines, or each line if there are fewer than they are.
template <class Description>
Executable OverLines(const Description& kernel,
                     void (*sort)(const Description&, const Frame&, int64_t, std::byte*, int)) {
  const auto [outer, length, inner_bytes] = kernel.layout;
  const int64_t lines = outer * inner_bytes / SizeOf(kernel.dtype),
                line_bytes = WholeLines(8 * length);
  const double cost_ns =
      static_cast<double>(lines) * (30 + 0.2 * static_cast<double>(length) * std::log2(length));
  const int workers = scheduler::WorkersFor(cost_ns);
  const int apart = static_cast<int>(std::min<int64_t>(workers, lines));
  const auto run = [=](const Frame& frame, std::byte* scratch) {
    const int64_t share = std::max<int64_t>(lines / (4 * int64_t{apart}), 1);
    const auto sort_share = [&](int64_t part, int worker) {
      for (int64_t line = part * share; line < std::min(lines, (part + 1) * share); ++line)
        sort(kernel, frame, line, scratch + worker * line_bytes, workers / apart);
    };
    scheduler::ParallelFor(DivideRoundingUp(lines, share), apart, std::cref(sort_share));
  };
  return {run, cost_ns, apart * line_bytes};
}

}  // namespace

Executable BindKernel(const ArgsortKernel& kernel) {
  return OverLines(kernel, LULL_DISPATCH(Argsort));
}
Executable BindKernel(const SortKernel& kernel) { return OverLines(kernel, LULL_DISPATCH(Sort)); }

}  // namespace lull::kernels::cpu
#endif
