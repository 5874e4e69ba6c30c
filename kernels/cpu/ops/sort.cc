#include <algorithm>
#include <bit>
#include <cmath>
#include <concepts>
#include <utility>
#include <vector>

#include "kernels/cpu/bind.h"
#include "kernels/cpu/ranges.h"

namespace lull::kernels::cpu {
namespace {

// Mostly a mispredicted branch.
constexpr double kNsPerComparison = 4;

// An integer that sorts as the value does, with both zeros equal and NaN above infinity.
template <class T>
int64_t KeyOf(T value) {
  if constexpr (std::integral<T>) {
    return value;
  } else {
    if (std::isnan(value)) return INT64_MAX;
    const auto magnitude = std::bit_cast<int64_t>(std::abs(static_cast<double>(value)));
    return value < 0 ? -magnitude : magnitude;
  }
}

// A line is the elements along the axis. With their indices beside them, no two are equal.
template <class T>
void SortLines(const ArgsortKernel& kernel, const Frame& frame, int64_t begin, int64_t end) {
  const int64_t length = kernel.layout.length;
  const int64_t inner = kernel.layout.inner_bytes / SizeOf(kernel.dtype);
  std::vector<std::pair<int64_t, int64_t>> entries(length);
  const auto last = entries.begin() + kernel.count;
  for (int64_t line = begin; line < end; ++line) {
    const T* values = Elements<T>(kernel.values, frame) + line / inner * length * inner;
    for (int64_t i = 0; i < length; ++i) {
      const int64_t key = KeyOf(values[i * inner + line % inner]);
      entries[i] = {kernel.descending ? ~key : key, i};
    }
    // A heap of a few winners rejects most elements with one comparison.
    if (kernel.count < length / 16) {
      std::partial_sort(entries.begin(), last, entries.end());
    } else {
      std::nth_element(entries.begin(), last, entries.end());
      std::sort(entries.begin(), last);
    }
    int64_t* out = Elements<int64_t>(kernel.out, frame) + line / inner * kernel.count * inner;
    for (int64_t i = 0; i < kernel.count; ++i) out[i * inner + line % inner] = entries[i].second;
  }
}

}  // namespace

Executable BindKernel(const ArgsortKernel& kernel) {
  const auto [outer, length, inner_bytes] = kernel.layout;
  const double comparisons =
      static_cast<double>(length) + static_cast<double>(kernel.count) * std::log2(kernel.count);
  const auto sort = VisitLane(kernel.dtype, []<class T>(T) { return &SortLines<T>; });
  return OverRanges(outer * inner_bytes / SizeOf(kernel.dtype), kNsPerComparison * comparisons,
                    std::bind_front(sort, kernel));
}

}  // namespace lull::kernels::cpu
