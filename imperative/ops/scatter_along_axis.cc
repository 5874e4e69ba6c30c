// Scattering with a reduction. Sums and assignments are primitives, and the rest sort first.
#include "imperative/core/promotion.h"
#include "imperative/ops/lookup.h"

namespace lull {

using namespace internal;

namespace {

// All three are vectors.
struct Scattering {
  Tensor Onto(const Tensor& base, Op op, const Tensor& what) const {
    return Apply(op, {NodeOf(base), NodeOf(places), NodeOf(broadcast_to(what, ShapeOf(places)))},
                 graph::Scatter{});
  }
  // How many values each place gets.
  Tensor Counts() const { return Onto(zeros(ShapeOf(x), i64), Op::kScatterAdd, ScalarOf(1, i64)); }
  Scattering SortedBy(const Tensor& keys) const {
    const Tensor order = argsort(keys);
    return {x, TakeChecked(places, order, 0), TakeChecked(values, order, 0)};
  }

  Tensor x, places, values;
};

// Each run of one place is multiplied up in doubling steps, so that its last value has the product.
Tensor ScatteredProducts(const Scattering& given, bool include_self) {
  Scattering sorted = given.SortedBy(given.places);
  const Tensor index = IotaAlong(KnownShape(sorted.places), 0, i64);
  for (int64_t gap = 1; gap < ShapeOf(index)[0]; gap *= 2) {
    const Tensor continues = (index >= gap) & (roll(sorted.places, gap, 0) == sorted.places);
    sorted.values *= where(continues, roll(sorted.values, gap, 0), 1);
  }
  if (include_self) sorted.values *= TakeChecked(given.x, sorted.places, 0);
  return sorted.Onto(given.x, Op::kScatterAssign, sorted.values);
}

// The best value comes last, and NaN after all. Those that tie share the gradient.
Tensor ScatteredExtremes(const Scattering& given, bool is_max, bool include_self) {
  const auto& [x, places, values] = given;
  const Tensor plain = Detach(values);
  const Scattering sorted =
      Scattering{Detach(x), places, plain}.SortedBy(is_max                ? plain
                                                    : IsFloat(DTypeOf(x)) ? -plain
                                                                          : ~plain);
  Tensor best = sorted.Onto(sorted.x, Op::kScatterAssign, sorted.values);
  if (include_self) best = (is_max ? maximum : minimum)(best, sorted.x);
  if (graph::modes.no_grad || (!NodeOf(x)->tracked && !NodeOf(values)->tracked)) return best;

  const Tensor wins = (values == TakeChecked(best, places, 0)) | isnan(values);
  const Tensor stays = include_self ? (x == best) | isnan(x) : given.Counts() == 0;
  const Tensor winners =
      given.Onto(Cast(stays, DTypeOf(x)), Op::kScatterAdd, Cast(wins, DTypeOf(x)));
  const Tensor total = given.Onto(where(stays, x, 0), Op::kScatterAdd, where(wins, values, 0));
  return Apply(Op::kStored, {NodeOf(best), NodeOf(total / winners)});
}

Tensor Scattered(const Scattering& given, ScatterOptions options) {
  using enum ScatterReduce;
  const auto [reduce, include_self] = options;
  if (reduce == assign) return given.Onto(given.x, Op::kScatterAssign, given.values);
  if (reduce == prod) return ScatteredProducts(given, include_self);
  if (reduce == max || reduce == min) return ScatteredExtremes(given, reduce == max, include_self);
  const Tensor counts = given.Counts();
  const Tensor sums = given.Onto(include_self ? given.x : where(counts == 0, given.x, 0),
                                 Op::kScatterAdd, given.values);
  if (reduce == sum) return sums;
  const Tensor divisors = Cast(include_self ? counts + 1 : maximum(counts, 1), DTypeOf(sums));
  return IsFloat(DTypeOf(sums)) ? sums / divisors : floor_divide(sums, divisors);
}

}  // namespace

Tensor scatter_along_axis(Input x, Input indices, Operand values, int axis,
                          ScatterOptions options) {
  const Call call("scatter_along_axis", x);
  const bool assigns = options.reduce == ScatterReduce::assign;
  const DType dtype = DTypeOf(x), lane = assigns ? dtype : kernels::LaneOf(RequireReal(dtype));
  const Tensor places = CheckedPlaces(ShapeOf(x), indices.tensor(), axis);
  const Tensor spread = broadcast_to(ValuesFor(x.tensor(), values, lane), ShapeOf(places));
  const Scattering flat{flatten(Cast(x.tensor(), lane)), flatten(places), flatten(spread)};
  return Cast(Reshape(Scattered(flat, options), ShapeOf(x)), dtype);
}

}  // namespace lull
