// Eigenvalues and singular values, and the least squares that come from those.
#include <algorithm>

#include "imperative/core/promotion.h"
#include "imperative/science/matrices.h"

namespace lull::linalg {

using namespace internal;

namespace {

using graph::SpectrumPart;

// A kEigh, or the kSvd of a matrix that is not wide. The values are a row.
class Spectrum {
 public:
  Spectrum(Op op, Tensor matrix, bool wants_vectors, bool nan_on_failure)
      : matrix_(std::move(matrix)), m_(ShapeOf(matrix_)[-2]), n_(ShapeOf(matrix_)[-1]) {
    // The values' derivative needs the vectors.
    wants_vectors |= NodeOf(matrix_)->tracked && !graph::modes.no_grad;
    packed_ = ApplyLinalg(op, {NodeOf(Detach(matrix_))},
                          {.routine = op == Op::kEigh ? Routine::kEigh : Routine::kSvd,
                           .has_vectors = wants_vectors});
    if (nan_on_failure) return;
    packed_ = UnlessFailed(packed_, any_of(isnan(Plain(SpectrumPart::kSingularValues)), {-2, -1}),
                           "is not finite, or its iteration does not converge");
  }

  Tensor Plain(SpectrumPart part) const {
    const auto [first, count] = RowsOfPart(part, m_, n_, ShapeOf(packed_)[-1]);
    return PackedRows(packed_, first, count);
  }
  // With its derivative.
  Tensor Get(SpectrumPart part) const {
    return Apply(Op::kSpectralPart, {NodeOf(Plain(part)), NodeOf(matrix_), NodeOf(packed_)}, part);
  }

 private:
  Tensor matrix_, packed_;
  int64_t m_, n_;
};

Spectrum SymmetricSpectrum(const Tensor& a, bool wants_vectors, FailureOptions options) {
  SideOfSquare(a);
  return {Op::kEigh, InLinalgLanes(a, LinalgType(DTypeOf(a))), wants_vectors,
          options.nan_on_failure};
}

bool IsWide(const Tensor& a) { return MatrixShape(a)[-2] < ShapeOf(a)[-1]; }
Tensor Upright(const Tensor& a) { return IsWide(a) ? Turned(a) : a; }

// The pseudoinverse is `right` times the transpose of `left`.
struct InverseFactors {
  InverseFactors(const Tensor& a, const RankOptions& options) {
    const Tensor upright = Upright(a);
    const double cutoff = options.cutoff.value_or(kernels::EpsilonOf(DTypeOf(a)) *
                                                  static_cast<double>(ShapeOf(upright)[-2]));
    if (!(cutoff >= 0)) Fail<ValueError>("the cutoff cannot be negative, but is ", cutoff);
    const Spectrum spectrum(Op::kSvd, upright, /*wants_vectors=*/true, options.nan_on_failure);
    const Tensor s = spectrum.Plain(SpectrumPart::kSingularValues);
    const Tensor largest =
        SliceAxis(s, ShapeOf(s).rank() - 1, 0, std::min<int64_t>(ShapeOf(s)[-1], 1));
    left = spectrum.Plain(SpectrumPart::kLeftVectors);
    right = spectrum.Plain(SpectrumPart::kRightVectors) * where(s <= cutoff * largest, 0, 1 / s);
    whole = Apply(Op::kPseudoinverse, {NodeOf(matmul(right, Turned(left))), NodeOf(upright)});
    if (!IsWide(a)) return;
    std::swap(left, right);
    whole = Turned(whole);
  }

  Tensor left, right;
  Tensor whole;  // Only this has a derivative.
};

}  // namespace

Eigh eigh(Input a, FailureOptions options) {
  const Call call("linalg::eigh", a);
  const Spectrum spectrum = SymmetricSpectrum(a.tensor(), /*wants_vectors=*/true, options);
  const DType dtype = LinalgType(DTypeOf(a));
  return {Cast(squeeze(spectrum.Get(SpectrumPart::kEigenvalues), -2), dtype),
          Cast(spectrum.Get(SpectrumPart::kEigenvectors), dtype)};
}

Tensor eigvalsh(Input a, FailureOptions options) {
  const Call call("linalg::eigvalsh", a);
  const Spectrum spectrum = SymmetricSpectrum(a.tensor(), /*wants_vectors=*/false, options);
  return Cast(squeeze(spectrum.Get(SpectrumPart::kEigenvalues), -2), LinalgType(DTypeOf(a)));
}

Svd svd(Input a, FailureOptions options) {
  const Call call("linalg::svd", a);
  const DType dtype = LinalgType(DTypeOf(a));
  const Spectrum spectrum(Op::kSvd, InLinalgLanes(Upright(a.tensor()), dtype),
                          /*wants_vectors=*/true, options.nan_on_failure);
  Tensor u = spectrum.Get(SpectrumPart::kLeftVectors),
         v = spectrum.Get(SpectrumPart::kRightVectors);
  if (IsWide(a.tensor())) std::swap(u, v);
  return {Cast(u, dtype), Cast(squeeze(spectrum.Get(SpectrumPart::kSingularValues), -2), dtype),
          Cast(Turned(v), dtype)};
}

Tensor svdvals(Input a, FailureOptions options) {
  const Call call("linalg::svdvals", a);
  const DType dtype = LinalgType(DTypeOf(a));
  const Spectrum spectrum(Op::kSvd, InLinalgLanes(Upright(a.tensor()), dtype),
                          /*wants_vectors=*/false, options.nan_on_failure);
  return Cast(squeeze(spectrum.Get(SpectrumPart::kSingularValues), -2), dtype);
}

Tensor pinv(Input a, RankOptions options) {
  const Call call("linalg::pinv", a);
  const NoAutocast as_they_are(graph::modes.autocast, {});
  const DType dtype = LinalgType(DTypeOf(a));
  return Cast(InverseFactors(InLinalgLanes(a.tensor(), dtype), options).whole, dtype);
}

// The factors go one at a time, since their product's rounding would show in the residual.
Tensor lstsq(Input a, Input b, RankOptions options) {
  const Call call("linalg::lstsq", a);
  const NoAutocast as_they_are(graph::modes.autocast, {});
  const DType dtype = LinalgType(Promote(DTypeOf(a), DTypeOf(b)));
  const InverseFactors inverse(InLinalgLanes(a.tensor(), dtype), options);
  const auto apply = [&](const Tensor& given) {
    const Tensor sides = Cast(given, DTypeOf(inverse.whole));
    const Tensor x = matmul(inverse.right, matmul(Turned(inverse.left), sides));
    if (!NodeOf(inverse.whole)->tracked) return Tensor(x);
    return Apply(Op::kStored, {NodeOf(Detach(x)), NodeOf(matmul(inverse.whole, sides))});
  };
  return Cast(WithRightSides(a.tensor(), b.tensor(), apply), dtype);
}

}  // namespace lull::linalg
