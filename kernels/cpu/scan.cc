// Running totals.
#include <algorithm>
#include <array>
#include <concepts>
#include <type_traits>

#include "kernels/cpu/bind.h"
#include "kernels/cpu/interpreter.h"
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
void AddUp(const T* in, T* out, int64_t length, int64_t stride, int64_t width) {
  using Wider = std::conditional_t<std::same_as<T, float>, double, long double>;
  using Total = std::conditional_t<std::floating_point<T>, Wider, uint64_t>;
  const auto first = static_cast<Total>(-0.0);  // Adding to it changes no sign of zero.
  if (width == 1) {
    Total total = first;
    for (int64_t at = 0; at != length * stride; at += stride) {
      out[at] = static_cast<T>(total += in[at]);
    }
    return;
  }
  std::array<Total, kStripWidth> totals;
  std::fill_n(totals.begin(), width, first);
  for (int64_t at = 0; at != length * stride; at += stride) {
    for (int64_t i = 0; i < width; ++i) out[at + i] = static_cast<T>(totals[i] += in[at + i]);
  }
}

}  // namespace

Executable BindKernel(const CumsumKernel& kernel) {
  const int64_t length = kernel.layout.length;
  const int64_t inner = kernel.layout.inner_bytes / SizeOf(kernel.dtype);
  const int64_t strips = DivideRoundingUp(inner, kStripWidth);
  const auto body = [=](const Frame& frame, int64_t begin, int64_t end) {
    VisitLane(kernel.dtype, [&]<class T>(T) {
      for (int64_t strip = begin; strip < end; ++strip) {
        const int64_t column = strip % strips * kStripWidth;
        const int64_t row = strip / strips * length + (kernel.backwards ? length - 1 : 0);
        const int64_t start = row * inner + column;
        AddUp(Elements<T>(kernel.values, frame) + start, Elements<T>(kernel.out, frame) + start,
              length, kernel.backwards ? -inner : inner, std::min(kStripWidth, inner - column));
      }
    });
  };
  const double row_ns =
      kNsPerRow + kNsPerElement * static_cast<double>(std::min(inner, kStripWidth));
  return OverRanges(kernel.layout.outer * strips, static_cast<double>(length) * row_ns, body);
}

}  // namespace lull::kernels::cpu
