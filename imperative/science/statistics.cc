#include "lull/statistics.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <vector>

#include "imperative/core/promotion.h"
#include "imperative/ops/lookup.h"
#include "imperative/science/matrices.h"

namespace lull {

using namespace internal;

namespace {

// Exactly a where the share is 0, even beside an infinity.
Tensor Between(const Tensor& a, const Tensor& b, const Tensor& share) {
  const Tensor weighted = where(share == 0, a, (1 - share) * a + share * b);
  return where(isfinite(b - a), a + share * (b - a), weighted);
}

// From [outer, length] to [shares, outer].
Tensor QuantilesOfRows(const Tensor& rows, const Tensor& shares) {
  const int64_t last = ShapeOf(rows)[1] - 1;
  const Tensor sorted = sort(rows, 1), place = shares * last;
  const Tensor below = Cast(floor(place), i64);
  const Tensor between =
      Between(TakeChecked(sorted, below, 1), TakeChecked(sorted, minimum(below + 1, last), 1),
              Cast(place - below, DTypeOf(rows)));
  const Tensor largest = SliceAxis(sorted, 1, last, 1);
  return transpose(where(isnan(largest), largest, between));
}

// In f64, and flat. One that is out of range is 0, and fails the read.
Tensor CheckedShares(const Operand& q) {
  const auto describe = [](int64_t, int64_t) { return "q must lie in [0, 1]"; };
  const Tensor shares = flatten(Convert(q, f64));
  if (const auto& number = q.number()) {
    const double share = std::visit([](auto x) { return static_cast<double>(x); }, *number);
    if (!(share >= 0 && share <= 1)) Fail<ValueError>(describe(0, 0), ", but is ", share);
    return Tensor(shares);
  }
  const Tensor bad = ~((shares >= 0) & (shares <= 1));
  return where(bad, Cast(Checked(zeros(ShapeOf(bad), i64), bad, describe), f64), shares);
}

int64_t LengthOfVector(const Tensor& x, const char* name, int64_t least) {
  const Shape& shape = KnownShape(x);
  if (shape.rank() != 1 || shape[0] < least)
    Fail<ShapeError>(name, " must be a vector of at least ", least, ", but the shape is ", shape);
  return shape[0];
}

Tensor UnlessFalling(const Tensor& result, const Tensor& xs, const char* name) {
  const int64_t steps = xs.size() - 1;
  return Vetted(result, ~(SliceAxis(xs, 0, 0, steps) <= SliceAxis(xs, 0, 1, steps)),
                [name](int64_t place) {
                  return graph::Text(name, " must rise, but fall or are NaN after element ", place);
                });
}

Tensor CountsBetween(const Tensor& x, const Tensor& edges) {
  const int64_t bins = edges.size() - 1;
  const Tensor values = flatten(x);
  // What lies outside, or is NaN, counts in a spare bin at one end.
  const Tensor places = where(values == SliceAxis(edges, 0, bins, 1), bins,
                              searchsorted(edges, values, /*right=*/true));
  return SliceAxis(scatter_add(zeros({bins + 2}, i64), places, 1), 0, 1, bins);
}

}  // namespace

Tensor median(Input x, const Axes& axes, bool keep_dims) {
  const Call call("median", x);
  return quantile(x, 0.5, axes, keep_dims);
}

Tensor quantile(Input x, Operand q, const Axes& axes, bool keep_dims) {
  const Call call("quantile", x);
  const Shape& shape = KnownShape(x.tensor());
  const Dims reduced = AxesIn(shape, axes);
  std::vector<int64_t> order;
  Dims kept = q.number() ? Dims() : kernels::ToDims(KnownShape(q.tensor()));
  int64_t outer = 1, length = 1;
  for (int axis = 0; axis < shape.rank(); ++axis) {
    const bool is_reduced = std::ranges::count(reduced, axis) > 0;
    (is_reduced ? length : outer) *= shape[axis];
    if (!is_reduced) order.push_back(axis);
    if (!is_reduced || keep_dims) kept.push_back(is_reduced ? 1 : shape[axis]);
  }
  if (length == 0) Fail<ShapeError>("shape ", shape, " has no elements along those axes");
  order.insert(order.end(), reduced.begin(), reduced.end());
  return InFloatLanes(x, [&](const Tensor& y) {
    return Reshape(QuantilesOfRows(Reshape(transpose(y, order), {outer, length}), CheckedShares(q)),
                   graph::ToShape(kept));
  });
}

Tensor cov(Input x, int ddof) {
  const Call call("cov", x);
  const NoAutocast as_they_are(graph::modes.autocast, {});
  if (ShapeOf(x).rank() == 1) return Reshape(cov(expand_dims(x, 0), ddof), {});
  const int64_t count = MatrixShape(x.tensor())[-1];
  const DType dtype = InexactFor(DTypeOf(x));
  Tensor offsets = Cast(x.tensor(), kernels::LaneOf(dtype));
  // The second time takes off what the mean lost to rounding.
  for (int pass = 0; pass < 2; ++pass) offsets -= mean(offsets, -1, /*keep_dims=*/true);
  return Cast(matmul(offsets, conj(Turned(offsets))) / std::max<int64_t>(count - ddof, 0), dtype);
}

Tensor corrcoef(Input x) {
  const Call call("corrcoef", x);
  if (ShapeOf(x).rank() == 1) return Reshape(corrcoef(expand_dims(x, 0)), {});
  return InFloatLanes(x, [](const Tensor& y) {
    const Tensor covariance = cov(y), spread = sqrt(linalg::diagonal(covariance));
    const Tensor ratio = covariance / expand_dims(spread, -1) / expand_dims(spread, -2);
    return Apply(Op::kStored, {NodeOf(clip(Detach(ratio), -1, 1)), NodeOf(ratio)});
  });
}

Histogram histogram(Input x, int64_t bins, std::optional<std::pair<double, double>> range) {
  const Call call("histogram", x);
  const NoGrad no_grad;
  if (bins < 1 || bins >= graph::kMaxElements)
    Fail<ValueError>("the number of bins must lie in [1, ", graph::kMaxElements, "), but is ",
                     bins);
  if (!range && KnownShape(x.tensor()).rank() > 0 && x.tensor().size() == 0) range = {0, 1};
  if (range && !(range->first <= range->second && std::isfinite(range->second - range->first)))
    Fail<ValueError>("the range must rise and be finite, but is from ", range->first, " to ",
                     range->second);
  Tensor low = range ? Convert(range->first, f64) : Cast(min(x), f64);
  Tensor high = range ? Convert(range->second, f64) : Cast(max(x), f64);
  const Tensor margin = Cast(low == high, f64) / 2;
  low -= margin;
  high += margin;
  const Tensor index = IotaAlong({bins + 1}, 0, f64);
  // Integers are counted by edges that hold them exactly.
  const Tensor exact = Cast(where(index == bins, high, low + index * ((high - low) / bins)),
                            IsFloat(DTypeOf(x)) ? kernels::LaneOf(DTypeOf(x)) : f64);
  const Tensor edges = Vetted(exact, ~isfinite(high - low), [](int64_t) {
    return "the elements are not all finite, so it needs a range";
  });
  return {CountsBetween(x.tensor(), edges), Cast(edges, kernels::LaneOf(FloatFor(DTypeOf(x))))};
}

Histogram histogram(Input x, Input edges) {
  const Call call("histogram", x);
  const NoGrad no_grad;
  LengthOfVector(edges.tensor(), "the edges", 2);
  return {UnlessFalling(CountsBetween(x.tensor(), edges.tensor()), edges.tensor(), "the edges"),
          edges.tensor()};
}

Tensor diff(Input x, int order, int axis) {
  const Call call("diff", x);
  if (order < 0) Fail<ValueError>("the order cannot be negative, but is ", order);
  axis = AxisIn(KnownShape(x.tensor()), axis);
  Tensor y = x.tensor();
  for (int64_t size = ShapeOf(x)[axis] - 1; order > 0 && size >= 0; --order, --size) {
    const Tensor later = SliceAxis(y, axis, std::min<int64_t>(size, 1), size),
                 earlier = SliceAxis(y, axis, 0, size);
    y = DTypeOf(x) == boolean ? later != earlier : later - earlier;
  }
  return y;
}

// A binary search, whose steps are the same for every value.
Tensor searchsorted(Input sorted, Input values, bool right) {
  const Call call("searchsorted", sorted);
  const NoGrad no_grad;
  int64_t length = LengthOfVector(sorted.tensor(), "the sorted elements", 0);
  const bool mixes = IsFloat(DTypeOf(sorted)) != IsFloat(DTypeOf(values));
  const DType dtype = kernels::LaneOf(
      Promote(mixes ? f64 : DTypeOf(sorted), Promote(DTypeOf(sorted), DTypeOf(values))));
  const Tensor table = Cast(sorted.tensor(), RequireReal(dtype)),
               sought = flatten(Cast(values.tensor(), dtype));
  // NaN sorts last.
  const auto comes_before = [&](const Tensor& places) {
    const Tensor element = TakeChecked(table, places, 0);
    return right ? (element <= sought) | isnan(sought) : ~(sought <= element) & ~isnan(element);
  };
  Tensor first = zeros(ShapeOf(sought), i64);
  for (; length > 1; length -= length / 2) {
    const Tensor middle = first + length / 2;
    first = where(comes_before(middle), middle, first);
  }
  return Reshape(length == 0 ? first : first + comes_before(first), ShapeOf(values));
}

Tensor interp(Input x, Input xs, Input ys) {
  const Call call("interp", x);
  const int64_t last = LengthOfVector(xs.tensor(), "xs", 1) - 1;
  if (KnownShape(ys.tensor()) != ShapeOf(xs))
    Fail<ShapeError>("xs and ys must have one shape, but have ", ShapeOf(xs), " and ", ShapeOf(ys));
  const DType dtype = FloatFor(Promote(Promote(DTypeOf(x), DTypeOf(xs)), DTypeOf(ys)));
  const DType lane = kernels::LaneOf(dtype);
  // Integers, such as times, may have more digits than the result.
  const DType wide = IsFloat(DTypeOf(x)) && IsFloat(DTypeOf(xs)) ? lane : f64;
  const Tensor at = Cast(x.tensor(), wide), knots = Cast(xs.tensor(), wide),
               heights = Cast(ys.tensor(), lane);
  const Tensor passed = searchsorted(knots, at, /*right=*/true);
  const Tensor left = maximum(passed - 1, 0), right = minimum(passed, last);
  const Tensor start = TakeChecked(knots, left, 0), is_beyond = left == right;
  const Tensor share =
      where(is_beyond & ~isnan(at), 0, (at - start) / (TakeChecked(knots, right, 0) - start));
  const Tensor line =
      Between(TakeChecked(heights, left, 0), TakeChecked(heights, right, 0), Cast(share, lane));
  return Cast(UnlessFalling(line, knots, "the xs"), dtype);
}

}  // namespace lull
