// Running totals and linear recurrences.
#include <algorithm>
#include <array>
#include <concepts>
#include <type_traits>

#include "kernels/cpu/bind.h"
#include "kernels/cpu/ranges.h"

namespace lull::kernels::cpu {
namespace {

// The columns whose totals advance together.
constexpr int64_t kStripWidth = 256;
// A lone column waits for each addition in turn.
constexpr double kNsPerRow = 1.5;
constexpr double kNsPerElement = 0.4;

// Floats add up in a wider type, so that a long total does not drift, and integers wrap.
template <class T>
using Total = std::conditional_t<std::integral<T>, uint64_t,
                                 std::conditional_t<std::same_as<T, float>, double, long double>>;

// next(total, at) is the total once the element at that offset is taken in.
template <class T, class Next>
void ScanStrip(const T* terms, T* out, int64_t length, int64_t stride, int64_t width, Next next) {
  std::copy_n(terms, width, out);
  if (width == 1) {
    auto total = static_cast<Total<T>>(*terms);
    for (int64_t at = stride; at != length * stride; at += stride) {
      out[at] = static_cast<T>(total = next(total, at));
    }
    return;
  }
  std::array<Total<T>, kStripWidth> totals;
  std::copy_n(terms, width, totals.begin());
  for (int64_t at = stride; at != length * stride; at += stride) {
    for (int64_t i = 0; i < width; ++i) {
      out[at + i] = static_cast<T>(totals[i] = next(totals[i], at + i));
    }
  }
}

template <class T>
void Scan(const ScanKernel& kernel, const Frame& frame, int64_t start, int64_t stride,
          int64_t width) {
  const T* terms = Elements<T>(kernel.terms, frame) + start;
  T* out = Elements<T>(kernel.out, frame) + start;
  if (!kernel.factors) {
    return ScanStrip(terms, out, kernel.layout.length, stride, width,
                     [=](Total<T> total, int64_t at) { return total + terms[at]; });
  }
  const T* factors = Elements<T>(*kernel.factors, frame) + start;
  ScanStrip(terms, out, kernel.layout.length, stride, width,
            [=](Total<T> total, int64_t at) { return total * factors[at] + terms[at]; });
}

}  // namespace

Executable BindKernel(const ScanKernel& kernel) {
  const int64_t length = kernel.layout.length;
  const int64_t inner = kernel.layout.inner_bytes / SizeOf(kernel.dtype);
  const int64_t strips = DivideRoundingUp(inner, kStripWidth);
  const auto scan = VisitLane(kernel.dtype, []<class T>(T) { return &Scan<T>; });
  const auto body = [=](const Frame& frame, int64_t begin, int64_t end) {
    for (int64_t strip = begin; strip < end; ++strip) {
      const int64_t column = strip % strips * kStripWidth;
      const int64_t row = strip / strips * length + (kernel.backwards ? length - 1 : 0);
      scan(kernel, frame, row * inner + column, kernel.backwards ? -inner : inner,
           std::min(kStripWidth, inner - column));
    }
  };
  const double row_ns =
      kNsPerRow + kNsPerElement * static_cast<double>(std::min(inner, kStripWidth));
  return OverRanges(kernel.layout.outer * strips, static_cast<double>(length) * row_ns, body);
}

}  // namespace lull::kernels::cpu
