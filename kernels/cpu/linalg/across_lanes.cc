// Small matrices, one in each lane. Pivots and sorts are selects, and a Jacobi rotation leaves a
// lane that has converged exactly as it is.
#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

#include "kernels/cpu/isa.h"
#include "kernels/cpu/linalg/linalg.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/linalg/across_lanes.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace lull::kernels::cpu::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;

// Elimination is so short that it pays to unroll it for each side. For the rest, kRows is 0.
template <class T, int kRows = 0>
class AcrossLanes {
 public:
  static constexpr hn::ScalableTag<T> kTag{};
  static constexpr int64_t kLanes = hn::MaxLanes(kTag);

  static void Run(const LinalgKernel& kernel, const LinalgOperands* operands, int64_t count) {
    AcrossLanes self(kernel, operands, count);
    const LinalgKernel::Routine routine = kernel.mode.routine;
    if constexpr (kRows == 0) {
      if (routine == LinalgKernel::kQr) return self.Qr();
      if (routine == LinalgKernel::kEigh) return self.Eigh();
      if (routine == LinalgKernel::kSvd) return self.Svd();
    } else if (kernel.rows == kRows) {
      if (routine == LinalgKernel::kCholesky) return self.Cholesky();
      return routine == LinalgKernel::kLu ? self.Lu() : self.Solve();
    }
    if constexpr (kRows < kSide) AcrossLanes<T, kRows + 1>::Run(kernel, operands, count);
  }

 private:
  using V = hn::Vec<hn::ScalableTag<T>>;
  using Mask = hn::Mask<hn::ScalableTag<T>>;
  using Limits = std::numeric_limits<T>;
  static constexpr int kSide = LinalgKernel::kMaxSmallSide;
  static constexpr int kSources = kRows + LinalgKernel::kSources,
                       kScales = kRows + LinalgKernel::kScales,
                       kSigns = kRows + LinalgKernel::kSigns,
                       kLuHeight = kRows + LinalgKernel::kLuRows;
  static constexpr int kMaxSweeps = 30;  // They converge quadratically, in under ten.
  // Each has room for a factorization's whole result.
  using Column = V[2 * kSide + 1];
  using Columns = Column[kSide];

  AcrossLanes(const LinalgKernel& kernel, const LinalgOperands* operands, int64_t count)
      : kernel_(kernel),
        operands_(operands),
        count_(count),
        m_(static_cast<int>(kernel.rows)),
        n_(static_cast<int>(kernel.columns)),
        failed_(hn::MaskFalse(kTag)) {}

  static V Set(T value) { return hn::Set(kTag, value); }

  // In registers, since a vector that is loaded from its lanes' stores waits for them.
  template <class Tag>
  static HWY_INLINE hn::Vec<Tag> Gather(Tag tag, const T* const* columns, int64_t at) {
    if constexpr (hn::MaxLanes(Tag()) == 1) {
      return hn::LoadU(tag, *columns + at);
    } else {
      constexpr hn::Half<Tag> kHalf;
      return hn::Combine(tag, Gather(kHalf, columns + hn::MaxLanes(kHalf), at),
                         Gather(kHalf, columns, at));
    }
  }

  // The spare lanes repeat the first.
  HWY_INLINE void Load(V* to, const std::byte* LinalgOperands::*operand, int64_t first,
                       int64_t stride, int rows) const {
    const T* columns[kLanes];
#pragma GCC unroll 16
    for (int64_t lane = 0; lane < kLanes; ++lane)
      columns[lane] = reinterpret_cast<const T*>(operands_[lane < count_ ? lane : 0].*operand);
    for (int i = 0; i < rows; ++i) to[i] = Gather(kTag, columns, first + i * stride);
  }

  HWY_INLINE void LoadA(Columns& a, int rows, int columns) const {
    const Matrix layout = LayoutOf(kernel_.a);
    for (int j = 0; j < columns; ++j)
      Load(a[j], &LinalgOperands::a, j * layout.column_stride, layout.row_stride, rows);
  }

  HWY_INLINE void Store(V* from, int64_t first, int64_t stride, int rows) const {
    for (int i = 0; i < rows; ++i) from[i] = hn::IfThenElse(failed_, hn::NaN(kTag), from[i]);
    StoreAsItIs(from, first, stride, rows);
  }

  HWY_INLINE void StoreAsItIs(const V* from, int64_t first, int64_t stride, int rows) const {
    for (int64_t lane = 0; lane < count_; ++lane) {
      T* const to = reinterpret_cast<T*>(operands_[lane].out) + first;
      for (int i = 0; i < rows; ++i) to[i * stride] = reinterpret_cast<const T*>(from + i)[lane];
    }
  }

  // The rows from `first` on, as a factorization's result.
  void StoreColumns(Columns& a, int first = 0) const {
    const auto height = static_cast<int>(kernel_.out_elements / n_);
    for (int j = 0; j < n_; ++j) Store(a[j] + first, int64_t{j} * height, 1, height);
  }

  void FailWhere(Mask flags) { failed_ = hn::Or(failed_, flags); }

  static void SwapWhere(Mask flags, V& a, V& b) {
    const V first = hn::IfThenElse(flags, b, a);
    b = hn::IfThenElse(flags, a, b);
    a = first;
  }

  static V Dot(const V* a, const V* b, int begin, int end) {
    V sum = Set(0);
    for (int i = begin; i < end; ++i) sum = hn::MulAdd(a[i], b[i], sum);
    return sum;
  }

  // a -= factor * b
  static void Eliminate(V* a, V factor, const V* b, int begin, int end) {
    for (int i = begin; i < end; ++i) a[i] = hn::NegMulAdd(factor, b[i], a[i]);
  }

  void Cholesky() {
    Columns a;
    LoadA(a, kRows, kRows);
    for (int j = 0; j < kRows; ++j) {
      for (int k = 0; k < j; ++k) Eliminate(a[j], a[k][j], a[k], j, kRows);
      FailWhere(hn::Not(hn::And(a[j][j] > Set(0), hn::IsFinite(a[j][j]))));
      const V root = a[j][j] = hn::Sqrt(a[j][j]);
      for (int i = 0; i < kRows; ++i) a[j][i] = i < j ? Set(0) : i == j ? root : a[j][i] / root;
    }
    for (int j = 0; j < kRows; ++j) Store(a[j], j, kRows, kRows);
  }

  // Rounded down to a power of two.
  static V UnitOf(V peak) { return hn::And(peak, hn::Inf(kTag)); }

  HWY_INLINE void ScaleRows(Columns& a) const {
    V peaks[kSide], least = hn::Inf(kTag), most = Set(0);
    for (int i = 0; i < kRows; ++i) {
      peaks[i] = Set(Limits::min());
      for (int j = 0; j < kRows; ++j) peaks[i] = hn::Max(peaks[i], hn::Abs(a[j][i]));
      least = hn::Min(least, peaks[i]);
      most = hn::Max(most, peaks[i]);
      a[i][kScales] = Set(1);
    }
    const Mask are_unlike = most > least * Set(kMaxRatioOfRows);
    if (kernel_.mode.keeps_scales || hn::AllFalse(kTag, are_unlike)) return;
    for (int i = 0; i < kRows; ++i) {
      const V unit = hn::Min(UnitOf(peaks[i]), Set(1 / Limits::min()));
      a[i][kScales] = hn::IfThenElse(are_unlike, Set(1) / unit, Set(1));
      for (int j = 0; j < kRows; ++j) a[j][i] *= a[i][kScales];
    }
  }

  HWY_INLINE void Factor(Columns& a) const {
    ScaleRows(a);
    for (int j = 0; j < kRows; ++j) a[j][kSources] = Set(static_cast<T>(j));
    V kept = Set(1);
#pragma GCC unroll 8
    for (int k = 0; k < kRows; ++k) {
      V peak = hn::Abs(a[k][k]), row = Set(static_cast<T>(k));
      for (int i = k + 1; i < kRows; ++i) {
        row = hn::IfThenElse(hn::Abs(a[k][i]) > peak, Set(static_cast<T>(i)), row);
        peak = hn::IfThenElse(hn::Abs(a[k][i]) > peak, hn::Abs(a[k][i]), peak);
      }
      for (int i = k + 1; i < kRows; ++i) {
        const Mask is_pivot = row == Set(static_cast<T>(i));
        for (int j = 0; j < kRows; ++j) SwapWhere(is_pivot, a[j][k], a[j][i]);
        SwapWhere(is_pivot, a[k][kSources], a[i][kSources]);
      }
      V terms = Set(0);
      for (int j = 0; j < k; ++j) terms += hn::Abs(a[j][k] * a[k][j]);
      kept = hn::IfThenZeroElse(peak <= terms * Set(Limits::epsilon()), kept);
      a[k][kSigns] = hn::IfThenElse(row == Set(static_cast<T>(k)), kept, hn::Neg(kept));
      const V pivot = hn::IfThenElse(peak == Set(0), Set(1), a[k][k]);
      for (int i = k + 1; i < kRows; ++i) a[k][i] /= pivot;
      for (int j = k + 1; j < kRows; ++j) Eliminate(a[j], a[j][k], a[k], k + 1, kRows);
    }
  }

  void Lu() {
    Columns a;
    LoadA(a, kRows, kRows);
    Factor(a);
    for (int j = 0; j < kRows; ++j) Store(a[j], int64_t{j} * kLuHeight, 1, kLuHeight);
  }

  // With the triangle of a, or of its transpose, that is upper or lower after that.
  HWY_INLINE void Substitute(const Columns& a, bool upper, bool is_unit, V* x) const {
    const bool transposes = kernel_.mode.transposes;
    for (int step = 0; step < kRows; ++step) {
      const int i = upper ? kRows - 1 - step : step;
      for (int j = upper ? i + 1 : 0; j < (upper ? kRows : i); ++j)
        x[i] = hn::NegMulAdd(transposes ? a[i][j] : a[j][i], x[j], x[i]);
      if (!is_unit) x[i] /= a[i][i];
    }
  }

  // Scales the rows and takes them in the factors' order, or does the transpose of that.
  HWY_INLINE void Permute(const Columns& lu, V* x) const {
    const bool transposes = kernel_.mode.transposes;
    V given[kSide];
    for (int i = 0; i < kRows; ++i) given[i] = transposes ? x[i] : x[i] * lu[i][kScales];
    for (int i = 0; i < kRows; ++i) {
      for (int row = 0; row < kRows; ++row) {
        const Mask is_it = lu[i][kSources] == Set(static_cast<T>(row));
        const auto [to, from] = transposes ? std::pair(row, i) : std::pair(i, row);
        x[to] = hn::IfThenElse(is_it, given[from], x[to]);
      }
    }
    for (int i = 0; i < kRows && transposes; ++i) x[i] *= lu[i][kScales];
  }

  void Solve() {
    const LinalgKernel::Mode mode = kernel_.mode;
    const bool has_factors = mode.routine != LinalgKernel::kTriangularSolve;
    const bool factors = mode.routine == LinalgKernel::kSolve;
    Columns a;
    has_factors && !factors ? LoadA(a, kLuHeight, kRows) : LoadA(a, kRows, kRows);
    if (factors) Factor(a);
    for (int i = 0; i < kRows && !mode.is_unit; ++i)
      FailWhere(a[i][has_factors ? kSigns : i] == Set(0));
    const Matrix layout = LayoutOf(*kernel_.b);
    for (int j = 0; j < n_; ++j) {
      V x[kSide];
      Load(x, &LinalgOperands::b, j * layout.column_stride, layout.row_stride, kRows);
      if (has_factors) {
        if (!mode.transposes) Permute(a, x);
        Substitute(a, /*upper=*/false, /*is_unit=*/!mode.transposes, x);
        Substitute(a, /*upper=*/true, /*is_unit=*/mode.transposes, x);
        if (mode.transposes) Permute(a, x);
      } else {
        Substitute(a, mode.upper != mode.transposes, mode.is_unit, x);
      }
      Store(x, j, n_, kRows);
      if (factors) StoreAsItIs(&a[kRows - 1][kSigns], kRows * n_ + j, n_, 1);
    }
  }

  // Brings so many rows near 1, where squares stay in range. Returns the power of two that undoes
  // it.
  V Normalize(Columns& a, int rows) {
    V peak = Set(Limits::min());
    for (int j = 0; j < n_; ++j) {
      for (int i = 0; i < rows; ++i) {
        FailWhere(hn::Not(hn::IsFinite(a[j][i])));
        peak = hn::Max(peak, hn::Abs(a[j][i]));
      }
    }
    const V scale = UnitOf(peak), inverse = Set(1) / scale;
    for (int j = 0; j < n_; ++j) {
      for (int i = 0; i < rows; ++i) a[j][i] = hn::IfThenZeroElse(failed_, a[j][i] * inverse);
    }
    return scale;
  }

  // Turns the first m rows into Q, with LAPACK's reflections.
  void Orthogonalize(Columns& a, V (&r)[kSide][kSide]) const {
    V scales[kSide];
    for (int k = 0; k < n_; ++k) {
      V peak = Set(Limits::min());
      for (int i = k; i < m_; ++i) peak = hn::Max(peak, hn::Abs(a[k][i]));
      const V unit = UnitOf(peak), inverse = Set(1) / unit;
      for (int i = k; i < m_; ++i) a[k][i] *= inverse;
      const V head = a[k][k], tail = Dot(a[k], a[k], k + 1, m_);
      const Mask is_done = tail == Set(0);
      const V norm = hn::Neg(hn::CopySign(hn::Sqrt(hn::MulAdd(head, head, tail)), head));
      scales[k] = hn::IfThenZeroElse(is_done, (norm - head) / norm);
      const V factor = hn::IfThenZeroElse(is_done, Set(1) / (head - norm));
      a[k][k] = Set(1);
      for (int i = k + 1; i < m_; ++i) a[k][i] *= factor;
      for (int j = k + 1; j < n_; ++j)
        Eliminate(a[j], scales[k] * Dot(a[k], a[j], k, m_), a[k], k, m_);
      for (int i = 0; i < n_; ++i) r[k][i] = i < k ? a[k][i] : Set(0);
      r[k][k] = hn::IfThenElse(is_done, head, norm) * unit;
    }
    for (int k = n_ - 1; k >= 0; --k) {
      for (int j = k + 1; j < n_; ++j)
        Eliminate(a[j], scales[k] * Dot(a[k], a[j], k, m_), a[k], k, m_);
      for (int i = 0; i < m_; ++i)
        a[k][i] = i < k ? Set(0) : hn::NegMulAdd(scales[k], a[k][i], Set(i == k ? 1 : 0));
    }
  }

  void Qr() {
    Columns a;
    V r[kSide][kSide];
    LoadA(a, m_, n_);
    Orthogonalize(a, r);
    for (int j = 0; j < n_; ++j) std::copy_n(r[j], n_, a[j] + m_);
    StoreColumns(a);
  }

  struct Rotation {
    Mask applies;
    V tangent, sine, cosine;

    void Turn(V& p, V& q) const {
      const V first = hn::NegMulAdd(sine, q, cosine * p);
      q = hn::IfThenElse(applies, hn::MulAdd(sine, p, cosine * q), q);
      p = hn::IfThenElse(applies, first, p);
    }
  };

  // The one that makes the symmetric [[p, both], [both, q]] diagonal, unless it nearly is. Returns
  // whether any lane needs it.
  static bool FindRotation(V p, V q, V both, Rotation& rotation) {
    const V noise = hn::Abs(p * q) * Set(Limits::epsilon() * Limits::epsilon());
    rotation.applies = both * both > noise + Set(Limits::min());
    if (hn::AllFalse(kTag, rotation.applies)) return false;
    const V gap = q - p, twice = both + both;
    const V run = gap + hn::CopySign(hn::Sqrt(hn::MulAdd(gap, gap, twice * twice)), gap);
    rotation.tangent = hn::IfThenElseZero(rotation.applies, twice / run);
    rotation.cosine = Set(1) / hn::Sqrt(hn::MulAdd(rotation.tangent, rotation.tangent, Set(1)));
    rotation.sine = rotation.tangent * rotation.cosine;
    return true;
  }

  // Calls rotate(p, q) for each pair of columns, for as long as it returns lanes that have moved.
  void Sweep(const auto& rotate) {
    Mask moved = hn::Not(hn::MaskFalse(kTag));
    for (int sweep = 0; sweep < kMaxSweeps && !hn::AllFalse(kTag, moved); ++sweep) {
      moved = hn::MaskFalse(kTag);
      for (int p = 0; p < n_; ++p) {
        for (int q = p + 1; q < n_; ++q) moved = hn::Or(moved, rotate(p, q));
      }
    }
    FailWhere(moved);
  }

  // By the values in their last row.
  void SortColumns(Columns& a, int last, bool falling) const {
    for (int end = n_ - 1; end > 0; --end) {
      for (int j = 0; j < end; ++j) {
        const Mask swaps = falling ? a[j][last] < a[j + 1][last] : a[j + 1][last] < a[j][last];
        for (int i = 0; i <= last; ++i) SwapWhere(swaps, a[j][i], a[j + 1][i]);
      }
    }
  }

  void SetIdentity(Columns& a, int first_row) const {
    for (int j = 0; j < n_; ++j) {
      for (int i = 0; i < n_; ++i) a[j][first_row + i] = Set(i == j ? 1 : 0);
    }
  }

  void Eigh() {
    Columns a, vectors;
    LoadA(a, n_, n_);
    for (int j = 0; j < n_; ++j) {
      for (int i = 0; i < j; ++i) a[j][i] = a[i][j];
    }
    const V scale = Normalize(a, n_);
    SetIdentity(vectors, 0);
    Sweep([&](int p, int q) HWY_ATTR {
      Rotation rotation;
      if (!FindRotation(a[p][p], a[q][q], a[p][q], rotation)) return rotation.applies;
      const V shift = rotation.tangent * a[p][q];
      a[p][p] = hn::IfThenElse(rotation.applies, a[p][p] - shift, a[p][p]);
      a[q][q] = hn::IfThenElse(rotation.applies, a[q][q] + shift, a[q][q]);
      a[p][q] = a[q][p] = hn::IfThenZeroElse(rotation.applies, a[p][q]);
      for (int i = 0; i < n_; ++i) {
        if (kernel_.mode.has_vectors) rotation.Turn(vectors[p][i], vectors[q][i]);
        if (i == p || i == q) continue;
        rotation.Turn(a[p][i], a[q][i]);
        a[i][p] = a[p][i];
        a[i][q] = a[q][i];
      }
      return rotation.applies;
    });
    for (int j = 0; j < n_; ++j) vectors[j][n_] = a[j][j] * scale;
    SortColumns(vectors, n_, /*falling=*/false);
    StoreColumns(vectors, kernel_.mode.has_vectors ? 0 : n_);
  }

  // Rotates the columns until they are orthogonal. Reflections then give U, even where one is zero.
  void Svd() {
    const bool has_vectors = kernel_.mode.has_vectors;
    const int last = has_vectors ? m_ + n_ : m_;
    Columns a;
    LoadA(a, m_, n_);
    const V scale = Normalize(a, m_);
    SetIdentity(a, m_);
    Sweep([&](int p, int q) HWY_ATTR {
      Rotation rotation;
      if (!FindRotation(Dot(a[p], a[p], 0, m_), Dot(a[q], a[q], 0, m_), Dot(a[p], a[q], 0, m_),
                        rotation))
        return rotation.applies;
      for (int i = 0; i < last; ++i) rotation.Turn(a[p][i], a[q][i]);
      return rotation.applies;
    });
    for (int j = 0; j < n_; ++j) a[j][last] = hn::Sqrt(Dot(a[j], a[j], 0, m_)) * scale;
    SortColumns(a, last, /*falling=*/true);
    if (!has_vectors) return StoreColumns(a, last);
    V r[kSide][kSide];
    Orthogonalize(a, r);
    for (int j = 0; j < n_; ++j) {
      for (int i = 0; i < m_; ++i) a[j][i] *= hn::CopySign(Set(1), r[j][j]);
    }
    StoreColumns(a);
  }

  const LinalgKernel& kernel_;
  const LinalgOperands* const operands_;
  const int64_t count_;
  const int m_, n_;
  Mask failed_;
};

LaneMethod FindLaneMethod(DType dtype) {
  static_assert(AcrossLanes<float>::kLanes <= kMaxMatricesInLanes);
  return dtype == f32 ? LaneMethod{AcrossLanes<float>::kLanes, AcrossLanes<float>::Run}
                      : LaneMethod{AcrossLanes<double>::kLanes, AcrossLanes<double>::Run};
}

}  // namespace lull::kernels::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lull::kernels::cpu {

LaneMethod LaneMethodFor(DType dtype) { return LULL_DISPATCH(FindLaneMethod)(dtype); }

}  // namespace lull::kernels::cpu
#endif
