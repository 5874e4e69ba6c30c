// Scattering with a reduction. Products and extremes take their derivatives from other formulas.
#include "imperative/core/promotion.h"
#include "imperative/ops/lookup.h"

namespace lull {

using namespace internal;

namespace {

// x and the values are vectors.
struct Scattering {
  Tensor Onto(const Tensor& base, Op op, const Tensor& what) const {
    return Apply(op, {NodeOf(base), NodeOf(places), NodeOf(broadcast_to(what, ShapeOf(values)))},
                 graph::Scatter{.is_by_lines = is_by_lines});
  }
  // How many values each place gets.
  Tensor Counts() const { return Onto(zeros(ShapeOf(x), i64), Op::kScatterAdd, ScalarOf(1, i64)); }
  Tensor AtPlaces(const Tensor& all) const { return flatten(TakeChecked(all, places, 0)); }

  Tensor x, places, values;
  bool is_by_lines = false;
};

// Each run of one place is multiplied up in doubling steps, so that its last value has the product.
// No step divides, so zeros have their derivatives too.
Tensor ProductsByScan(const Scattering& given, bool include_self) {
  const Tensor places = flatten(given.places), order = argsort(places);
  Scattering sorted{given.x, TakeChecked(places, order, 0), TakeChecked(given.values, order, 0)};
  const Tensor index = IotaAlong(KnownShape(places), 0, i64);
  for (int64_t gap = 1; gap < ShapeOf(index)[0]; gap *= 2) {
    const Tensor continues = (index >= gap) & (roll(sorted.places, gap, 0) == sorted.places);
    sorted.values *= where(continues, roll(sorted.values, gap, 0), 1);
  }
  if (include_self) sorted.values *= sorted.AtPlaces(given.x);
  return sorted.Onto(given.x, Op::kScatterAssign, sorted.values);
}

// Those that tie for the extreme share its gradient.
Tensor MeansOfWinners(const Scattering& given, const Tensor& best, bool include_self) {
  const Tensor &x = given.x, &values = given.values;
  const Tensor wins = (values == given.AtPlaces(best)) | isnan(values);
  const Tensor stays = include_self ? (x == best) | isnan(x) : given.Counts() == 0;
  const Tensor winners =
      given.Onto(Cast(stays, DTypeOf(x)), Op::kScatterAdd, Cast(wins, DTypeOf(x)));
  return given.Onto(where(stays, x, 0), Op::kScatterAdd, where(wins, values, 0)) / winners;
}

// `op` is one of the scatters that have no derivative.
Tensor Folded(const Scattering& given, Op op, bool include_self) {
  const bool multiplies = op == Op::kScatterMultiply;
  const Tensor values = Detach(given.values);
  Tensor base = Detach(given.x);
  if (!include_self)
    base = given.Onto(base, Op::kScatterAssign, multiplies ? ScalarOf(1, DTypeOf(base)) : values);
  Tensor result = given.Onto(base, op, values);
  if (graph::modes.no_grad || (!NodeOf(given.x)->tracked && !NodeOf(given.values)->tracked))
    return result;
  const Tensor history = multiplies ? ProductsByScan(given, include_self)
                                    : MeansOfWinners(given, result, include_self);
  return Apply(Op::kStored, {NodeOf(result), NodeOf(history)});
}

Tensor Scattered(const Scattering& given, ScatterOptions options) {
  using enum ScatterReduce;
  const auto [reduce, include_self] = options;
  if (reduce == assign) return given.Onto(given.x, Op::kScatterAssign, given.values);
  if (reduce == prod) return Folded(given, Op::kScatterMultiply, include_self);
  if (reduce == max || reduce == min)
    return Folded(given, reduce == max ? Op::kScatterMax : Op::kScatterMin, include_self);
  const Tensor base = include_self
                          ? given.x
                          : given.Onto(given.x, Op::kScatterAssign, ScalarOf(0, DTypeOf(given.x)));
  Tensor sums = given.Onto(base, Op::kScatterAdd, given.values);
  if (reduce == sum) return sums;
  const Tensor counts = given.Counts();
  const Tensor divisors = Cast(include_self ? counts + 1 : maximum(counts, 1), DTypeOf(sums));
  return IsFloat(DTypeOf(sums)) ? sums / divisors : floor_divide(sums, divisors);
}

}  // namespace

Tensor scatter_along_axis(Input x, Input indices, Operand values, int axis,
                          ScatterOptions options) {
  const Call call("scatter_along_axis", x);
  const bool assigns = options.reduce == ScatterReduce::assign;
  const DType dtype = assigns ? DTypeOf(x) : RequireReal(DTypeOf(x));
  // A mean fits its type, where the sum may not.
  const bool widens = options.reduce == ScatterReduce::mean && dtype == i32;
  const DType lane = assigns ? dtype : widens ? i64 : kernels::LaneOf(dtype);
  const Tensor places = CheckedPlaces(ShapeOf(x), indices.tensor(), axis);
  const Tensor spread = broadcast_to(ValuesFor(x.tensor(), values, lane), ShapeOf(places));
  const Scattering flat{flatten(Cast(x.tensor(), lane)), places, flatten(spread),
                        AxisIn(ShapeOf(x), axis) > 0 && ShapeOf(places)[0] == ShapeOf(x)[0]};
  return Cast(Reshape(Scattered(flat, options), ShapeOf(x)), dtype);
}

}  // namespace lull
