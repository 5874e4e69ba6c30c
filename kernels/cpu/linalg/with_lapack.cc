// One matrix through LAPACK, which has no threads. Large products run on lull's, in blocks that
// depend on the shape alone.
#include <algorithm>
#include <cmath>
#include <complex>
#include <limits>
#include <numeric>
#include <span>
#include <type_traits>
#include <utility>

#include "kernels/cpu/linalg/linalg.h"
#include "kernels/cpu/ranges.h"

#define LAPACK_COMPLEX_CPP
#define HAVE_LAPACK_CONFIG_H
#include <cblas.h>
#include <lapacke.h>

namespace lull::kernels::cpu {
namespace {

// A step factors so many columns, and each task updates so many.
constexpr int kPanel = 96, kBlock = 128;

// Calls body(first, count) for blocks of [begin, end), in parallel if that pays.
void ForBlocks(int begin, int end, double multiply_adds, const auto& body) {
  const auto run = [&](int64_t block, int) {
    const int first = begin + static_cast<int>(block) * kBlock;
    body(first, std::min(kBlock, end - first));
  };
  scheduler::ParallelFor(DivideRoundingUp(end - begin, kBlock),
                         scheduler::WorkersFor(0.04 * multiply_adds), std::cref(run));
}

template <class T>
class Lapack {
 public:
  // With no scratch, it can only tell its size.
  Lapack(const LinalgKernel& kernel, LinalgOperands operands, std::byte* scratch)
      : kernel_(kernel),
        m_(static_cast<int>(kernel.rows)),
        n_(static_cast<int>(kernel.columns)),
        height_(static_cast<int>(kernel.out_elements / kernel.columns)),
        a_(At(kernel.a, operands.a)),
        b_(kernel.b ? At(*kernel.b, operands.b) : Matrix{}),
        out_(reinterpret_cast<T*>(operands.out)),
        scratch_(scratch) {}

  // Returns the bytes of scratch that it takes.
  int64_t Run() && {
    bool succeeds = true;
    switch (kernel_.mode.routine) {
      case LinalgKernel::kCholesky: succeeds = !runs() || Cholesky(); break;
      case LinalgKernel::kLu: Lu(); break;
      case LinalgKernel::kQr: Qr(); break;
      case LinalgKernel::kEigh: succeeds = Eigh(); break;
      case LinalgKernel::kSvd: succeeds = Svd(); break;
      case LinalgKernel::kTriangularSolve: succeeds = !runs() || TriangularSolve(); break;
      default: succeeds = LuSolve();
    }
    if (!succeeds) std::fill_n(out_, kernel_.out_elements, std::numeric_limits<T>::quiet_NaN());
    return used_;
  }

 private:
  static Matrix At(const View& view, const std::byte* data) {
    Matrix matrix = LayoutOf(view);
    matrix.data = const_cast<std::byte*>(data);
    return matrix;
  }
  static constexpr auto For(auto single, auto twice) {
    if constexpr (std::is_same_v<T, float>) {
      return single;
    } else {
      return twice;
    }
  }
  static constexpr auto kGemm = For(cblas_sgemm, cblas_dgemm);
  static constexpr auto kTrsm = For(cblas_strsm, cblas_dtrsm);

  bool runs() const { return out_ != nullptr; }

  template <class U = T>
  U* Take(int64_t count) {
    const int64_t at = std::exchange(used_, used_ + WholeLines(count * int64_t{sizeof(U)}));
    return runs() ? reinterpret_cast<U*>(scratch_ + at) : nullptr;
  }

  // Calls routine(work, its size), first to ask for that. Returns whether it succeeded.
  bool WithWork(const auto& routine) {
    T wanted = 0;
    routine(&wanted, -1);
    // An f32 may have rounded it down.
    const auto size = static_cast<int>(std::min(wanted * (1 + 0x1p-22) + 1, 2e9));
    T* const work = Take(size);
    return !runs() || routine(work, size) == 0;
  }

  static T Element(const Matrix& x, int row, int column) {
    return *reinterpret_cast<const T*>(x.At(row, column).data);
  }
  static T* Column(T* matrix, int64_t stride, int column) { return matrix + column * stride; }

  // Into rows that lie so far apart.
  void Load(T* to, int64_t stride, const Matrix& from, int rows, int columns) const {
    if (runs()) {
      BlockCopierFor(sizeof(T))(
          {reinterpret_cast<std::byte*>(to), stride * int64_t{sizeof(T)}, sizeof(T)}, from.plane(),
          rows, columns);
    }
  }
  void LoadColumns(T* to, int64_t stride) const { Load(to, stride, a_.Transposed(), n_, m_); }

  // The largest size in those columns, from the top or from the diagonal down. NaN wins.
  T PeakOf(T* matrix, int64_t stride, bool is_lower) const {
    T peak = 0;
    for (int column = 0; column < n_; ++column) {
      for (int row = is_lower ? column : 0; row < m_; ++row) {
        const T size = std::abs(Column(matrix, stride, column)[row]);
        if (std::isnan(size)) return size;
        peak = std::max(peak, size);
      }
    }
    return peak;
  }

  // OpenBLAS is a third faster on a lower triangle by columns, so it is turned afterwards.
  bool Cholesky() {
    const int n = n_;
    const auto at = [&](int row, int column) { return Column(out_, n, column) + row; };
    LoadColumns(out_, n);
    const int panel = n < 4 * kPanel ? kPanel / 3 : kPanel;
    for (int k = 0; k < n; k += panel) {
      const int width = std::min(panel, n - k), next = k + width;
      if (For(LAPACKE_spotrf_work, LAPACKE_dpotrf_work)(LAPACK_COL_MAJOR, 'L', width, at(k, k),
                                                        n) != 0)
        return false;
      const double rest = n - next;
      ForBlocks(next, n, rest * width * width / 2, [&](int first, int count) {
        kTrsm(CblasColMajor, CblasRight, CblasLower, CblasTrans, CblasNonUnit, count, width, 1,
              at(k, k), n, at(first, k), n);
      });
      ForBlocks(next, n, rest * rest * width / 2, [&](int first, int count) {
        const int after = first + count;
        For(cblas_ssyrk, cblas_dsyrk)(CblasColMajor, CblasLower, CblasNoTrans, count, width, -1,
                                      at(first, k), n, 1, at(first, first), n);
        if (after == n) return;
        kGemm(CblasColMajor, CblasNoTrans, CblasTrans, n - after, count, width, -1, at(after, k), n,
              at(first, k), n, 1, at(after, first), n);
      });
    }
    for (int i = 0; i < n; ++i) {
      if (!std::isfinite(*at(i, i))) return false;
    }
    TurnLowerTriangle();
    return true;
  }

  // From columns to rows, in place, with zeros for the other triangle.
  void TurnLowerTriangle() const {
    constexpr int kStrip = 16;
    const int n = n_;
    const auto at = [&](int row, int column) { return Column(out_, n, column) + row; };
    for (int first = 0; first < n; first += kStrip) {
      const int end = std::min(first + kStrip, n);
      if (end < n)
        Load(at(first, end), n, {reinterpret_cast<std::byte*>(at(end, first)), kernel_.dtype, 1, n},
             n - end, end - first);
      for (int j = first; j < end; ++j) {
        for (int i = j + 1; i < end; ++i) *at(j, i) = *at(i, j);
        std::fill(at(j + 1, j), at(n, j), 0);
      }
    }
  }

  void ScaleRows(T* __restrict scales) const {
    constexpr T kLeast = std::numeric_limits<T>::min();
    const int n = n_;
    std::fill_n(scales, n, kLeast);
    for (int j = 0; j < n && !kernel_.mode.keeps_scales; ++j) {
      const T* const column = Column(out_, height_, j);
      for (int i = 0; i < n; ++i) scales[i] = std::max(scales[i], std::abs(column[i]));
    }
    const auto [least, most] = std::ranges::minmax(std::span(scales, n));
    if (most <= least * kMaxRatioOfRows) return (void)std::fill_n(scales, n, 1);
    for (T& peak : std::span(scales, n))
      peak = std::ldexp(T{1}, -std::ilogb(std::min(peak, 1 / kLeast)));
    for (int j = 0; j < n; ++j) {
      T* const column = Column(out_, height_, j);
      std::transform(column, column + n, scales, column, std::multiplies());
    }
  }

  void Lu() {
    const int n = n_;
    int* const pivots = Take<int>(n);
    T* const scales = Take(n);
    if (!runs()) return;
    const auto at = [&](int row, int column) { return Column(out_, height_, column) + row; };
    const auto swap_rows = [&](int first, int count, int begin, int end) {
      For(LAPACKE_slaswp_work, LAPACKE_dlaswp_work)(LAPACK_COL_MAJOR, count, at(0, first), height_,
                                                    begin + 1, end, pivots, 1);
    };
    LoadColumns(out_, height_);
    ScaleRows(scales);
    const int panel = n < 4 * kPanel ? n : kPanel;
    for (int k = 0; k < n; k += panel) {
      const int width = std::min(panel, n - k), next = k + width;
      For(LAPACKE_sgetrf_work, LAPACKE_dgetrf_work)(LAPACK_COL_MAJOR, n - k, width, at(k, k),
                                                    height_, pivots + k);
      for (int i = k; i < next; ++i) pivots[i] = std::clamp(pivots[i] + k, i + 1, n);
      ForBlocks(next, n, 1.0 * (n - k) * (n - next) * width, [&](int first, int count) {
        swap_rows(first, count, k, next);
        kTrsm(CblasColMajor, CblasLeft, CblasLower, CblasNoTrans, CblasUnit, width, count, 1,
              at(k, k), height_, at(k, first), height_);
        kGemm(CblasColMajor, CblasNoTrans, CblasNoTrans, n - next, count, width, -1, at(next, k),
              height_, at(k, first), height_, 1, at(next, first), height_);
      });
    }
    for (int k = 0; k + panel < n; k += panel) swap_rows(k, panel, k + panel, n);
    const int sources = n + LinalgKernel::kSources, signs = n + LinalgKernel::kSigns;
    for (int i = 0; i < n; ++i) *at(sources, i) = static_cast<T>(i);
    for (int i = 0; i < n; ++i) {
      std::swap(*at(sources, i), *at(sources, pivots[i] - 1));
      *at(n + LinalgKernel::kScales, i) = scales[i];
      *at(signs, i) = (i > 0 && *at(signs, i - 1) == 0) || IsLost(i) ? 0 : 1;
      if (pivots[i] != i + 1) *at(signs, i) *= -1;
    }
  }

  // Whether the pivot is no more than the rounding of the terms that were taken off it. No element
  // of L is above 1, so most are settled without reading a row.
  bool IsLost(int i) const {
    const T* const column = Column(out_, height_, i);
    const T bound = std::abs(column[i]) / std::numeric_limits<T>::epsilon();
    if (bound > For(cblas_sasum, cblas_dasum)(i, column, 1)) return false;
    T terms = 0;
    for (int j = 0; j < i; ++j) terms += std::abs(Column(out_, height_, j)[i] * column[j]);
    return bound <= terms;
  }

  void Qr() {
    T* const scales = Take(n_);
    LoadColumns(out_, height_);
    WithWork([&](T* work, int size) {
      return For(LAPACKE_sgeqrf_work, LAPACKE_dgeqrf_work)(LAPACK_COL_MAJOR, m_, n_, out_, height_,
                                                           scales, work, size);
    });
    for (int j = 0; runs() && j < n_; ++j) {
      T* const column = Column(out_, height_, j);
      std::fill(std::copy_n(column, j + 1, column + m_), column + height_, 0);
    }
    WithWork([&](T* work, int size) {
      return For(LAPACKE_sorgqr_work, LAPACKE_dorgqr_work)(LAPACK_COL_MAJOR, m_, n_, n_, out_,
                                                           height_, scales, work, size);
    });
  }

  void StoreValues(const T* values) const {
    for (int j = 0; runs() && j < n_; ++j) Column(out_, height_, j)[height_ - 1] = values[j];
  }

  bool Eigh() {
    const bool has_vectors = kernel_.mode.has_vectors;
    T* const matrix = has_vectors ? out_ : Take(int64_t{n_} * n_);
    const int stride = has_vectors ? height_ : n_, integer_count = 3 + 5 * n_;
    T* const values = Take(n_);
    int* const integers = Take<int>(integer_count);
    LoadColumns(matrix, stride);
    if (runs() && !std::isfinite(PeakOf(matrix, stride, /*is_lower=*/true))) return false;
    const bool converges = WithWork([&](T* work, int size) {
      int wanted = 0;
      return For(LAPACKE_ssyevd_work, LAPACKE_dsyevd_work)(
          LAPACK_COL_MAJOR, has_vectors ? 'V' : 'N', 'L', n_, matrix, stride, values, work, size,
          size < 0 ? &wanted : integers, integer_count);
    });
    StoreValues(values);
    return converges;
  }

  bool Svd() {
    const bool has_vectors = kernel_.mode.has_vectors;
    T* const matrix = Take(int64_t{m_} * n_);
    T* const v_by_rows = Take(has_vectors ? int64_t{n_} * n_ : 1);
    T* const values = Take(n_);
    int* const integers = Take<int>(8 * int64_t{n_});
    LoadColumns(matrix, m_);
    const T peak = runs() ? PeakOf(matrix, m_, /*is_lower=*/false) : 1;
    if (!std::isfinite(peak)) return false;
    // A determinant's gradient puts zeros in the place of each matrix whose SVD it does not need.
    if (peak == 0) {
      std::fill_n(out_, kernel_.out_elements, 0);
      for (int j = 0; has_vectors && j < n_; ++j)
        Column(out_, height_, j)[j] = Column(out_, height_, j)[m_ + j] = 1;
      return true;
    }
    const bool converges = WithWork([&](T* work, int size) {
      return For(LAPACKE_sgesdd_work, LAPACKE_dgesdd_work)(
          LAPACK_COL_MAJOR, has_vectors ? 'S' : 'N', m_, n_, matrix, m_, values, out_, height_,
          v_by_rows, n_, work, size, integers);
    });
    if (has_vectors && runs())
      Load(out_ + m_, height_, {reinterpret_cast<std::byte*>(v_by_rows), kernel_.dtype, 1, n_}, n_,
           n_);
    StoreValues(values);
    return converges;
  }

  // In place, for some columns of a row-major matrix of the solution's shape.
  void Substitute(const Matrix& triangle, bool upper, bool is_unit, T* x, int count) const {
    const bool by_rows = triangle.column_stride == 1;
    const auto stride = static_cast<int>(by_rows ? triangle.row_stride : triangle.column_stride);
    const auto* data = reinterpret_cast<const T*>(triangle.data);
    const CBLAS_UPLO half = upper == by_rows ? CblasUpper : CblasLower;
    const CBLAS_TRANSPOSE way = by_rows ? CblasNoTrans : CblasTrans;
    const CBLAS_DIAG diagonal = is_unit ? CblasUnit : CblasNonUnit;
    if (count == 1)
      return For(cblas_strsv, cblas_dtrsv)(CblasRowMajor, half, way, diagonal, m_, data, stride, x,
                                           n_);
    kTrsm(CblasRowMajor, CblasLeft, half, way, diagonal, m_, count, 1, data, stride, x, n_);
  }

  bool TriangularSolve() {
    const LinalgKernel::Mode mode = kernel_.mode;
    for (int i = 0; i < m_ && !mode.is_unit; ++i) {
      if (Element(a_, i, i) == 0) return false;
    }
    ForBlocks(0, n_, 0.5 * m_ * m_ * n_, [&](int first, int count) {
      Load(out_ + first, n_, b_.At(0, first), m_, count);
      Substitute(mode.transposes ? a_.Transposed() : a_, mode.upper != mode.transposes,
                 mode.is_unit, out_ + first, count);
    });
    return true;
  }

  // The rows are scaled and permuted on their way from b, or for the transpose on their way to the
  // result.
  bool LuSolve() {
    const bool transposes = kernel_.mode.transposes;
    T* const dense = Take(int64_t{m_} * n_);
    if (!runs()) return true;
    for (int i = 0; i < m_; ++i) {
      if (Element(a_, m_ + LinalgKernel::kSigns, i) == 0) return false;
    }
    const Matrix lu = transposes ? a_.Transposed() : a_;
    ForBlocks(0, n_, 1.0 * m_ * m_ * n_, [&](int first, int count) {
      const auto permute = [&] {
        for (int i = 0; i < m_; ++i) {
          const auto row = static_cast<int>(Element(a_, m_ + LinalgKernel::kSources, i));
          const T scale = Element(a_, m_ + LinalgKernel::kScales, row);
          const T* const from = Column(dense, n_, transposes ? i : row) + first;
          std::transform(from, from + count, Column(out_, n_, transposes ? row : i) + first,
                         [scale](T x) { return x * scale; });
        }
      };
      Load(dense + first, n_, b_.At(0, first), m_, count);
      if (!transposes) permute();
      T* const x = (transposes ? dense : out_) + first;
      Substitute(lu, /*upper=*/false, /*is_unit=*/!transposes, x, count);
      Substitute(lu, /*upper=*/true, /*is_unit=*/transposes, x, count);
      if (transposes) permute();
    });
    return true;
  }

  const LinalgKernel& kernel_;
  const int m_, n_, height_;  // The last is that of a factorization's result.
  const Matrix a_, b_;
  T* const out_;
  std::byte* const scratch_;
  int64_t used_ = 0;
};

int64_t RunLapack(const LinalgKernel& kernel, LinalgOperands operands, std::byte* scratch) {
  return kernel.dtype == f32 ? Lapack<float>(kernel, operands, scratch).Run()
                             : Lapack<double>(kernel, operands, scratch).Run();
}

}  // namespace

int64_t LapackScratchBytes(const LinalgKernel& kernel) { return RunLapack(kernel, {}, nullptr); }

void RunWithLapack(const LinalgKernel& kernel, LinalgOperands operands, std::byte* scratch) {
  RunLapack(kernel, operands, scratch);
}

}  // namespace lull::kernels::cpu
