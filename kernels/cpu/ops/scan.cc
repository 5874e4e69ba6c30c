// Running totals and linear recurrences.
#include <algorithm>
#include <array>
#include <cmath>
#include <concepts>
#include <functional>
#include <type_traits>

#include "kernels/cpu/bind.h"
#include "kernels/cpu/ranges.h"

namespace lull::kernels::cpu {
namespace {

// The columns whose totals advance together.
constexpr int64_t kStripWidth = 256;
// Each step of a line waits for the one before it, so lines with no neighbours go in step.
constexpr int kLinesInStep = 4;
constexpr double kNsPerElement = 0.6;

// Floats add up in a wider type, so that a long total does not drift, and integers wrap.
template <class T>
struct Total {
  std::conditional_t<std::integral<T>, uint64_t,
                     std::conditional_t<std::same_as<T, float>, double, long double>>
      wide;

  T Add(T term) { return static_cast<T>(wide += term); }
  T MultiplyAdd(T factor, T term) { return static_cast<T>(wide = wide * factor + term); }
};

// The x87's long double is slow. So a sum of f64 carries what it has lost to rounding instead, by
// Knuth's two-sum.
struct CompensatedSum {
  double wide, loss = 0;

  double Add(double term) {
    const double before = wide, kept = (wide += term) - before;
    loss += (before - (wide - kept)) + (term - kept);
    const double corrected = wide + loss;
    return std::islessgreater(loss, 0) ? corrected : wide;  // Past an infinity, and for -0.
  }
};

// Scans some lines in step, which start a distance apart. next(total, at) takes in the element at
// that offset.
template <class Sum, size_t kMostLines, class T, class Next>
void ScanLines(const T* terms, T* out, int64_t start, int64_t lines, int64_t distance,
               int64_t length, int64_t stride, Next next) {
  std::array<Sum, kMostLines> totals;
  for (int64_t i = 0; i < lines; ++i)
    totals[i] = {
        static_cast<decltype(Sum::wide)>(out[start + i * distance] = terms[start + i * distance])};
  for (int64_t at = start + stride; at != start + length * stride; at += stride) {
    for (int64_t i = 0; i < lines; ++i) out[at + i * distance] = next(totals[i], at + i * distance);
  }
}

// An item is a strip of columns, or a line if there is one column.
template <class Sum, class T, class Next>
[[gnu::flatten]] void ScanItems(const ScanKernel& kernel, const T* terms, T* out, int64_t begin,
                                int64_t end, Next next) {
  const int64_t length = kernel.layout.length,
                inner = kernel.layout.inner_bytes / int64_t{sizeof(T)};
  const int64_t first = kernel.backwards ? (length - 1) * inner : 0,
                stride = kernel.backwards ? -inner : inner;
  if (inner == 1) {
    for (; begin + kLinesInStep <= end; begin += kLinesInStep)
      ScanLines<Sum, kLinesInStep>(terms, out, first + begin * length, kLinesInStep, length, length,
                                   stride, next);
    for (; begin < end; ++begin)
      ScanLines<Sum, 1>(terms, out, first + begin * length, 1, 0, length, stride, next);
    return;
  }
  const int64_t strips = DivideRoundingUp(inner, kStripWidth);
  for (int64_t strip = begin; strip < end; ++strip) {
    const int64_t column = strip % strips * kStripWidth,
                  start = strip / strips * length * inner + first + column;
    // Few totals stay in registers.
    if (inner == 2) {
      ScanLines<Sum, 2>(terms, out, start, 2, 1, length, stride, next);
    } else if (inner == 3) {
      ScanLines<Sum, 3>(terms, out, start, 3, 1, length, stride, next);
    } else {
      ScanLines<Sum, kStripWidth>(terms, out, start, std::min(kStripWidth, inner - column), 1,
                                  length, stride, next);
    }
  }
}

template <class T>
void Scan(const ScanKernel& kernel, const Frame& frame, int64_t begin, int64_t end) {
  const T* terms = Elements<T>(kernel.terms, frame);
  T* out = Elements<T>(kernel.out, frame);
  if (kernel.factors) {
    const T* factors = Elements<T>(*kernel.factors, frame);
    return ScanItems<Total<T>>(kernel, terms, out, begin, end, [=](auto& total, int64_t at) {
      return total.MultiplyAdd(factors[at], terms[at]);
    });
  }
  using Sum = std::conditional_t<std::same_as<T, double>, CompensatedSum, Total<T>>;
  ScanItems<Sum>(kernel, terms, out, begin, end,
                 [=](Sum& total, int64_t at) { return total.Add(terms[at]); });
}

}  // namespace

Executable BindKernel(const ScanKernel& kernel) {
  const int64_t inner = kernel.layout.inner_bytes / SizeOf(kernel.dtype);
  const auto scan = VisitLane(kernel.dtype, []<class T>(T) { return &Scan<T>; });
  const auto elements = static_cast<double>(kernel.layout.length * std::min(inner, kStripWidth));
  return OverRanges(kernel.layout.outer * DivideRoundingUp(inner, kStripWidth),
                    kNsPerElement * elements, std::bind_front(scan, kernel));
}

}  // namespace lull::kernels::cpu
