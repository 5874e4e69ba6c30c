#include "kernels/cpu/gemm.h"

#include <algorithm>
#include <array>

#include "kernels/cpu/isa.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/gemm.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace lull::kernels::cpu::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;

// A panel of b, two vectors wide and this deep, stays in the L1 cache while a's rows go by.
constexpr int64_t kDepth = 256;

// Multiplies kRows rows of a by a panel, into or onto c.
template <int kRows, class T>
void MultiplyPanel(const T* a, const Matrix& layout, const T* panel, int64_t depth, T* c,
                   int64_t c_stride, size_t columns, bool add) {
  const hn::ScalableTag<T> d;
  const size_t lanes = hn::Lanes(d);
  std::array<std::array<hn::Vec<decltype(d)>, 2>, kRows> sums;
  for (auto& row : sums) row = {hn::Zero(d), hn::Zero(d)};
  for (int64_t i = 0; i < depth; ++i, panel += 2 * lanes) {
    HWY_UNROLL(4)
    for (int row = 0; row < kRows; ++row) {
      const auto factor = hn::Set(d, a[row * layout.row_stride + i * layout.column_stride]);
      sums[row][0] = hn::MulAdd(factor, hn::Load(d, panel), sums[row][0]);
      sums[row][1] = hn::MulAdd(factor, hn::Load(d, panel + lanes), sums[row][1]);
    }
  }
  for (int row = 0; row < kRows; ++row) {
    for (size_t at = 0; at < columns; at += lanes) {
      T* out = c + row * c_stride + at;
      const auto sum = at == 0 ? sums[row][0] : sums[row][1];
      hn::StoreN(add ? hn::Add(sum, hn::LoadN(d, out, columns - at)) : sum, d, out, columns - at);
    }
  }
}

template <class T>
void Multiply(const Gemm& gemm) {
  const auto& [m, n, k, a, b, c] = gemm;
  constexpr int64_t kWidth = 2 * hn::MaxLanes(hn::ScalableTag<T>());
  HWY_ALIGN std::array<T, kDepth * kWidth> panel;
  for (int64_t at = 0; at < k; at += kDepth) {
    const int64_t depth = std::min(kDepth, k - at);
    for (int64_t column = 0; column < n; column += kWidth) {
      const int64_t columns = std::min(kWidth, n - column);
      const T* in = reinterpret_cast<T*>(b.data) + at * b.row_stride + column * b.column_stride;
      for (int64_t i = 0; i < depth; ++i) {
        for (int64_t j = 0; j < kWidth; ++j) {
          panel[i * kWidth + j] = j < columns ? in[i * b.row_stride + j * b.column_stride] : 0;
        }
      }
      for (int64_t row = 0; row < m;) {
        const bool four = row + 4 <= m;
        (four ? MultiplyPanel<4, T> : MultiplyPanel<1, T>)(
            reinterpret_cast<T*>(a.data) + row * a.row_stride + at * a.column_stride, a,
            panel.data(), depth, reinterpret_cast<T*>(c.data) + row * c.row_stride + column,
            c.row_stride, columns, at > 0);
        row += four ? 4 : 1;
      }
    }
  }
}

GemmFunction FindGemm(DType dtype) {
  if (dtype == f64) return Multiply<double>;
  return dtype == i32 ? Multiply<int32_t> : Multiply<int64_t>;
}

}  // namespace lull::kernels::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lull::kernels::cpu {

GemmFunction HighwayGemm(DType dtype) { return LULL_DISPATCH(FindGemm)(dtype); }

}  // namespace lull::kernels::cpu
#endif
