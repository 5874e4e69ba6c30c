#include <algorithm>
#include <cmath>

#include "imperative/core/complex.h"
#include "imperative/core/promotion.h"
#include "imperative/core/record.h"
#include "imperative/ops/reducer.h"
#include "lull/convolution.h"

namespace lull {

using namespace internal;

namespace {

DType TotalType(DType dtype) { return IsFloat(dtype) ? dtype : i64; }

Tensor Total(Op op, const Input& x, const Axes& axes, bool keep_dims) {
  const Reducer reduction(x, axes);
  const DType dtype = TotalType(DTypeOf(x));
  const Tensor lanes = Cast(x.tensor(), kernels::LaneOf(dtype));
  return reduction.Finish(Cast(reduction.Run(op, lanes), dtype), keep_dims);
}

void RequireElements(const Input& x, const Reducer& reduction) {
  const Shape& shape = ShapeOf(x);
  for (int axis = 0; axis < shape.rank(); ++axis) {
    if (reduction.covers(axis) && !RequireAtMost(1, shape[axis])) {
      Fail<ShapeError>("axis ", axis, " of shape ", shape, " is empty, so it has no extreme");
    }
  }
}

Tensor Extreme(const char* name, Op op, const Input& x, const Axes& axes, bool keep_dims) {
  const Call call(name, x);
  const Reducer reduction(x, axes);
  RequireElements(x, reduction);
  const Tensor lanes = Cast(x.tensor(), kernels::LaneOf(DTypeOf(x)));
  return reduction.Finish(Cast(reduction.Run(op, lanes), DTypeOf(x)), keep_dims);
}

Tensor ArgExtreme(const char* name, Op op, const Input& x, int axis) {
  const Call call(name, x);
  const NoGrad no_grad;
  const Reducer reduction(x, axis);
  RequireElements(x, reduction);
  const Tensor lanes = Cast(x.tensor(), kernels::LaneOf(DTypeOf(x)));
  const Size count = reduction.count();
  const Tensor index = IotaAlong(ShapeOf(x), AxisIn(ShapeOf(x), axis), i64);
  // Where a value and an index fit one word, one pass finds both.
  if (kernels::SizeOf(DTypeOf(lanes)) == 4 && count.known() && count.code() <= UINT32_MAX) {
    const Tensor keys = op == Op::kMax ? lanes : IsFloat(DTypeOf(lanes)) ? -lanes : -1 - lanes;
    const Tensor best = reduction.Run(Op::kMax, Apply(Op::kRank, {NodeOf(keys), NodeOf(index)}));
    return reduction.Finish(Apply(Op::kAnd, {NodeOf(-1 - best), NodeOf(ScalarOf(UINT32_MAX, i64))}),
                            false);
  }
  const Tensor wins = (lanes == reduction.Run(op, lanes)) | isnan(lanes);
  const Tensor first = reduction.Run(Op::kMin, where(wins, index, ScalarOf(count, i64)));
  return reduction.Finish(first, false);
}

// For complex numbers, `join` makes the result from those of the two parts.
template <class Body>
Tensor InFloats(const char* name, const Input& x, const Axes& axes, bool keep_dims,
                Tensor (*join)(Operand, Operand), const Body& body) {
  const Call call(name, x);
  const Reducer reduction(x, axes);
  if (IsComplex(DTypeOf(x)) && join != nullptr) {
    const auto [re, im] = Parted(x.tensor());
    return reduction.Finish(join(body(reduction, re), body(reduction, im)), keep_dims);
  }
  return reduction.Finish(InFloatLanes(x, [&](const Tensor& y) { return body(reduction, y); }),
                          keep_dims);
}

// The variance of the spread's offsets.
Tensor Variance(const Reducer& reduction, const Reducer::Spread& spread, int ddof) {
  Tensor squares = spread.squares;
  // The derivative of this form is exactly 0 for equal elements. Its value would take a third pass.
  if (NodeOf(squares)->tracked) {
    const Tensor history = reduction.Sum(square(spread.offsets - spread.shift));
    squares = Apply(Op::kStored, {NodeOf(Detach(squares)), NodeOf(history)});
  }
  return squares / ScalarOf(Max(reduction.count() - ddof, 0), DTypeOf(squares));
}

// As in PyTorch, a norm of zero passes back zeros, not 0 / 0. They are computed ones, since a where
// would hide an infinite slope behind them.
Tensor Root(const Tensor& squares) {
  if (!NodeOf(squares)->tracked) return sqrt(squares);
  const Tensor is_zero = Cast(squares == 0, DTypeOf(squares));
  return sqrt(squares + is_zero) * (1 - is_zero);
}

// Multiplies one half by the other, until one element is left on each axis.
Tensor ProductOfComplex(Tensor z, const Axes& axes, bool keep_dims) {
  const Reducer reduction(z, axes);
  for (int axis = 0; axis < KnownShape(z).rank(); ++axis) {
    if (!reduction.covers(axis)) continue;
    if (ShapeOf(z)[axis] == 0) z = sum(z, axis, /*keep_dims=*/true) + 1;
    for (int64_t size = ShapeOf(z)[axis]; size > 1; size = ShapeOf(z)[axis]) {
      const Tensor pairs = SliceAxis(z, axis, 0, size / 2) * SliceAxis(z, axis, size / 2, size / 2);
      z = size % 2 == 0 ? pairs : concat({pairs, SliceAxis(z, axis, size - 1, 1)}, axis);
    }
  }
  return reduction.Finish(z, keep_dims);
}

// From the running products of neighbouring pairs.
Tensor RunningProductOfComplex(const Tensor& z, int axis) {
  const int64_t size = KnownShape(z)[axis], half = size / 2;
  if (size <= 1) return z;
  const Tensor firsts = SliceAxis(z, axis, 0, half, 2);
  const Tensor odd = RunningProductOfComplex(firsts * SliceAxis(z, axis, 1, half, 2), axis);
  const Tensor later = SliceAxis(odd, axis, 0, (size - 1) / 2) *
                       SliceAxis(z, axis, std::min<int64_t>(2, size - 1), (size - 1) / 2, 2);
  const Tensor even = concat({SliceAxis(z, axis, 0, 1), later}, axis);
  const Tensor both = Reshape(stack({SliceAxis(even, axis, 0, half), odd}, axis + 1),
                              graph::WithSize(ShapeOf(z), axis, 2 * half));
  return size % 2 == 0 ? both : concat({both, SliceAxis(even, axis, half, 1)}, axis);
}

// The maximum of no elements is 0.
Tensor AnyTrue(const Tensor& flags, const Axes& axes, bool keep_dims) {
  const Reducer reduction(flags, axes);
  return reduction.Finish(Cast(reduction.Run(Op::kMax, Cast(flags, i32)), boolean), keep_dims);
}

}  // namespace

Tensor sum(Input x, const Axes& axes, bool keep_dims) {
  const Call call("sum", x);
  if (!IsComplex(DTypeOf(x))) return Total(Op::kSum, x, axes, keep_dims);
  return ByParts(x.tensor(), [&](const Tensor& part) { return sum(part, axes, keep_dims); });
}

Tensor prod(Input x, const Axes& axes, bool keep_dims) {
  const Call call("prod", x);
  return IsComplex(DTypeOf(x)) ? ProductOfComplex(x.tensor(), axes, keep_dims)
                               : Total(Op::kProduct, x, axes, keep_dims);
}

Tensor cumsum(Input x, int axis) {
  const Call call("cumsum", x);
  if (IsComplex(DTypeOf(x)))
    return ByParts(x.tensor(), [&](const Tensor& part) { return cumsum(part, axis); });
  const graph::Directed along{AxisIn(ShapeOf(x), axis)};
  const DType dtype = TotalType(DTypeOf(x));
  return Cast(Apply(Op::kCumsum, {NodeOf(Cast(x.tensor(), kernels::LaneOf(dtype)))}, along), dtype);
}

Tensor cumprod(Input x, int axis) {
  const Call call("cumprod", x);
  axis = AxisIn(ShapeOf(x), axis);
  if (IsComplex(DTypeOf(x))) return RunningProductOfComplex(x.tensor(), axis);
  const DType dtype = TotalType(DTypeOf(x));
  const Tensor factors = Cast(x.tensor(), kernels::LaneOf(dtype));
  // Adding -0 changes nothing, not even a zero's sign.
  const Tensor terms =
      where(IotaAlong(ShapeOf(x), axis, i64) == 0, factors, Convert(-0.0, DTypeOf(factors)));
  return Cast(Apply(Op::kRecurrence, {NodeOf(terms), NodeOf(factors)}, graph::Directed{axis}),
              dtype);
}

Tensor max(Input x, const Axes& axes, bool keep_dims) {
  return Extreme("max", Op::kMax, x, axes, keep_dims);
}

Tensor min(Input x, const Axes& axes, bool keep_dims) {
  return Extreme("min", Op::kMin, x, axes, keep_dims);
}

Tensor argmax(Input x, int axis) { return ArgExtreme("argmax", Op::kMax, x, axis); }
Tensor argmin(Input x, int axis) { return ArgExtreme("argmin", Op::kMin, x, axis); }

Tensor mean(Input x, const Axes& axes, bool keep_dims) {
  return InFloats("mean", x, axes, keep_dims, complex,
                  [](const Reducer& r, const Tensor& y) { return r.Mean(y); });
}

Tensor var(Input x, const Axes& axes, bool keep_dims, int ddof) {
  return InFloats("var", x, axes, keep_dims, operator+, [ddof](const Reducer& r, const Tensor& y) {
    return Variance(r, r.SpreadOf(y, std::nullopt), ddof);
  });
}

Tensor stddev(Input x, const Axes& axes, bool keep_dims, int ddof) {
  return InFloats("stddev", x, axes, keep_dims, hypot, [ddof](const Reducer& r, const Tensor& y) {
    const Reducer::Spread spread = r.SpreadOf(y, 0);
    return Root(Variance(r, spread, ddof)) / spread.scale;
  });
}

Tensor l2_norm(Input x, const Axes& axes, bool keep_dims) {
  return InFloats("l2_norm", x, axes, keep_dims, hypot, [](const Reducer& r, const Tensor& y) {
    // f64 holds the square of any f32, which spares a pass.
    if (DTypeOf(y) == f32) return Cast(Root(r.Sum(square(Cast(y, f64)))), f32);
    const Tensor scale = r.SafeScale(y);
    return Root(r.Sum(square(y * scale))) / scale;
  });
}

Tensor logsumexp(Input x, const Axes& axes, bool keep_dims) {
  return InFloats("logsumexp", x, axes, keep_dims, nullptr, [](const Reducer& r, const Tensor& y) {
    const Tensor peak = r.Run(Op::kMax, Detach(y));
    const Tensor shift = where(isfinite(peak), peak, 0);
    return where(peak == -HUGE_VAL, peak, r.LogSumOfExp(y - shift) + shift);
  });
}

Tensor any_of(Input x, const Axes& axes, bool keep_dims) {
  const Call call("any_of", x);
  return AnyTrue(Cast(x.tensor(), boolean), axes, keep_dims);
}

Tensor all_of(Input x, const Axes& axes, bool keep_dims) {
  const Call call("all_of", x);
  return ~AnyTrue(~Cast(x.tensor(), boolean), axes, keep_dims);
}

bool allclose(Input a, Operand b, double rtol, double atol) {
  const Call call("allclose", a);
  const NoGrad no_grad;
  const DType wide = Promote(ResultType(a, b), f64);
  const Tensor x = Cast(a.tensor(), wide);
  const Tensor y = Convert(b, wide);
  return all_of((x == y) | (isfinite(y) & (abs(x - y) <= atol + rtol * abs(y)))).item<bool>();
}

}  // namespace lull
