// Eigenvalues and singular values, and what is computed from them. Each part is an op of its own,
// so that the derivative of a function of the values alone never divides by their gaps.
#include <array>
#include <cmath>
#include <limits>

#include "graph/program/ops/linalg.h"

namespace lull::graph {
namespace {

// The parts of a kEigh or a kSvd, with their derivatives for the matrix. The values are a row.
struct Spectrum {
  Value Plain(SpectrumPart part) const {
    const auto [first, count] =
        RowsOfPart(part, matrix.shape()[-2], matrix.shape()[-1], packed.shape()[-1]);
    return PackedRows(packed, first, count);
  }
  Value Get(SpectrumPart part) const {
    return Emit(Op::kSpectralPart, {Plain(part), matrix, packed}, part);
  }
  static bool HasVectors(SpectrumPart part) {
    return part != SpectrumPart::kEigenvalues && part != SpectrumPart::kSingularValues;
  }

  Value matrix, packed;
};

// A divisor that is lost in the rounding of the values gives NaN, unless it is not needed.
Value AsDivisor(Value x, Value values, Value is_needed) {
  const double rounding = 4 * std::sqrt(values.shape()[-1]) * kernels::EpsilonOf(x.dtype());
  const Value noise = rounding * OverMatrices(Op::kMax, Emit(Op::kAbs, {Untracked(values)}));
  return Where(
      noise < Emit(Op::kAbs, {x}), x,
      Where(is_needed, x.Constant(std::numeric_limits<double>::quiet_NaN()), x.Constant(1)));
}

Value PullSpectralPart(Value y, Value cotangent, Value flags, int i) {
  using enum SpectrumPart;
  if (i != 1) return {};
  const auto part = y.Attr<SpectrumPart>();
  const Spectrum spectrum{y[1], y[2]};
  const bool is_symmetric = part <= kEigenvectors;
  const Value u = spectrum.Get(is_symmetric ? kEigenvectors : kLeftVectors);
  const Value v = is_symmetric ? u : spectrum.Get(kRightVectors);
  if (!Spectrum::HasVectors(part)) return Dot(u * cotangent, Transposed(v));

  const Value values = spectrum.Get(is_symmetric ? kEigenvalues : kSingularValues);
  const Value is_used = AnyTo(flags, values.shape());
  const Value turns = Dot(Transposed(y), cotangent);
  const Value is_needed = Emit(
      Op::kAnd, {Emit(Op::kOr, {is_used, Transposed(is_used)}), ~(DiagonalNumbers(turns) == 0)});
  const Value mixed =
      (turns - Transposed(turns)) / AsDivisor(values - Transposed(values), values, is_needed);
  if (is_symmetric) return Dot(Dot(u, 0.5 * mixed), Transposed(v));
  const Value sums = values + Transposed(values);
  const Value share =
      (part == kLeftVectors ? values : Transposed(values)) / Where(sums == 0, y.Constant(1), sums);
  Value left = Dot(u, mixed * share);
  if (part == kLeftVectors && y.shape()[-2] > y.shape()[-1])
    left = left + (cotangent - Dot(u, turns)) / AsDivisor(values, values, is_used);
  return Dot(left, Transposed(v));
}

// Golub and Pereyra's, which holds wherever the rank stays as it is.
Value PullPseudoinverse(Value p, Value cotangent, int i) {
  if (i != 1) return {};
  const Value a = p[1], back = Transposed(p), turned = Transposed(cotangent);
  const Value columns = Dot(turned, Dot(p, back)), rows = Dot(back, Dot(p, turned));
  return columns - Dot(a, Dot(p, columns)) + rows - Dot(rows, Dot(p, a)) -
         Dot(back, Dot(cotangent, back));
}

// For each element, the product of the others in its row. Nothing is divided.
Value ProductsOfOthers(Value x) {
  const int axis = x.shape().rank() - 1;
  const int64_t n = x.shape()[axis];
  const auto before = [&](bool reverse) {
    const Directed way{axis, reverse};
    const Value is_first = Iota(x.program(), {n}) == static_cast<double>(reverse ? n - 1 : 0);
    const Value factors = Emit(Op::kRoll, x.type(), {x}, way, ConstantArgument(x.program(), 1));
    return Emit(Op::kRecurrence, {BroadcastTo(CastTo(is_first, x.dtype()), x.shape()), factors},
                way);
  };
  return before(false) * before(true);
}

// The derivative of a determinant's derivative, along the cotangent. The inverse's formula cancels
// near a singular matrix, and the SVD's has no further derivative where values repeat.
Value PullCofactors(Value y, Value cotangent, int i) {
  if (i != 1) return {};
  const Value a = y[1], zero = y.Constant(0), identity = IdentityLike(a), packed = SvdOf(a);
  const Value sizes = Spectrum{a, packed}.Plain(SpectrumPart::kSingularValues);
  const Value is_regular =
      std::pow(kernels::EpsilonOf(y.dtype()), 0.25) * OverMatrices(Op::kMax, sizes) <
      OverMatrices(Op::kMin, sizes);

  const Value regular = Where(is_regular, a, identity), lu = LuOf(regular);
  const Value inverse = InverseOfTranspose(regular, lu);
  const Value by_inverse =
      DeterminantOf(regular, lu) * (OverMatrices(Op::kSum, inverse * cotangent) * inverse -
                                    Dot(Dot(inverse, Transposed(cotangent)), inverse));

  const Spectrum spectrum{Where(is_regular, zero, a), packed};
  const Value u = spectrum.Get(SpectrumPart::kLeftVectors),
              v = spectrum.Get(SpectrumPart::kRightVectors);
  const Value is_diagonal = DiagonalNumbers(a) == 0;
  const Value others =
      Where(is_diagonal, y.Constant(1), spectrum.Get(SpectrumPart::kSingularValues));
  const Value minors = Where(is_diagonal, zero, ProductsOfOthers(others));
  const Value turned = Dot(Dot(Transposed(u), cotangent), v);
  const int last = a.shape().rank() - 1;
  const Value diagonal = Emit(Op::kSum, {turned * identity}, AxisSet{last - 1});
  const Value inner = Where(is_diagonal, Emit(Op::kSum, {minors * diagonal}, AxisSet{last}),
                            -(minors * Transposed(turned)));
  const Value by_svd = DeterminantSignOf(Dot(u, Transposed(v))) * Dot(Dot(u, inner), Transposed(v));
  return Where(is_regular, by_inverse, by_svd);
}

constexpr OpRules WithOwnDerivative(Op op, const char* name, Value (*pullback)(Value, Value, int)) {
  return {.op = op,
          .name = name,
          .kind = OpKind::kAlias,
          .is_pure = Always,
          .is_batchable = Never,
          .infer = SameType,
          .slope = Slope::kSingular,
          .pullback = pullback,
          .reaches = LinalgReaches,
          .batch = BatchAlike};
}

constexpr OpRules SpectralPartOp() {
  OpRules rules = WithOwnDerivative(Op::kSpectralPart, "spectral_part", nullptr);
  rules.attribute = kAttribute<SpectrumPart>;
  rules.pull_selected = PullSpectralPart;
  return rules;
}

constexpr auto kSpectralOps = std::to_array<OpRules>({
    LinalgOp(Op::kEigh, "eigh", nullptr),
    LinalgOp(Op::kSvd, "svd", nullptr),
    SpectralPartOp(),
    WithOwnDerivative(Op::kCofactors, "cofactors", PullCofactors),
    WithOwnDerivative(Op::kPseudoinverse, "pseudoinverse", PullPseudoinverse),
});

}  // namespace

// The determinant times the inverse is accurate however near singular a is, as Stewart's "On the
// adjugate matrix" shows. The SVD serves where that product is 0 / 0, or out of range.
Value CofactorsOf(Value a, Value lu) {
  const Value plain = Untracked(a), determinant = DeterminantOf(plain, lu);
  const Value by_inverse = determinant * InverseOfTranspose(plain, lu);
  const double least = a.dtype() == f32 ? 0x1p-126 : 0x1p-1022;
  const Value holds =
      Emit(Op::kAnd, {OverMatrices(Op::kMax, Emit(Op::kAbs, {by_inverse})) < HUGE_VAL,
                      least <= Emit(Op::kAbs, {determinant})});
  const Spectrum svd{plain, SvdOf(Where(holds, a.Constant(0), plain))};
  const Value u = svd.Plain(SpectrumPart::kLeftVectors),
              vh = Transposed(svd.Plain(SpectrumPart::kRightVectors)),
              others = ProductsOfOthers(svd.Plain(SpectrumPart::kSingularValues));
  const Value by_svd = DeterminantSignOf(Dot(u, vh)) * Dot(u * others, vh);
  return Emit(Op::kCofactors, {Where(holds, by_inverse, by_svd), a});
}

std::span<const OpRules> SpectralOps() { return kSpectralOps; }

}  // namespace lull::graph
