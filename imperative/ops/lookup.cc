#include "imperative/ops/lookup.h"

#include <utility>

#include "imperative/core/promotion.h"
#include "imperative/ops/quantized.h"
#include "lull/attention.h"
#include "lull/convolution.h"

namespace lull {
namespace internal {
namespace {

Tensor Integers(const Tensor& x, const char* what) {
  if (!IsInteger(DTypeOf(x)))
    Fail<ShapeError>(what, " must be integers, but they are ", DTypeOf(x));
  return Cast(x, i64);
}

// x's shape, with the indices' in place of some axes.
Shape TakenShape(const Shape& shape, const Shape& indices, int axis, int axes = 1) {
  Dims dims = kernels::ToDims(shape);
  dims.insert(dims.erase(dims.begin() + axis, dims.begin() + axis + axes), indices.begin(),
              indices.end());
  return graph::ToShape(dims);
}

// The place of each line along the axis. Undefined if there is one.
Tensor StartsOfLines(const Shape& shape, int axis) {
  Tensor starts;
  for (int other = 0; other < shape.rank(); ++other) {
    if (other == axis || shape[other] == 1) continue;
    const Tensor term = IotaAlong(shape, other, i64) * StrideOf(shape, other);
    starts = starts.defined() ? starts + term : term;
  }
  return starts;
}

Tensor PlacesInLines(const Shape& shape, const Tensor& starts, const Tensor& indices, int axis) {
  const Tensor along = axis + 1 == shape.rank() ? indices : indices * StrideOf(shape, axis);
  return starts.defined() ? starts + along : along;
}

}  // namespace

Tensor CheckedIndices(const Tensor& indices, Size size, int axis) {
  const Tensor wide = Integers(indices, "indices");
  const Tensor bad = (wide < ScalarOf(0 - size, i64)) | (wide >= ScalarOf(size, i64));
  const auto describe = [axis](int64_t index, int64_t limit) {
    return graph::Text("index ", index, " is out of range for axis ", axis, " of size ", limit);
  };
  // A bad index stays as it was given, for the message.
  return Checked(where(bad, wide, where(wide < 0, wide + ScalarOf(size, i64), wide)), bad, describe,
                 size);
}

Tensor CheckedNumbers(const Tensor& numbers, Size size, const char* what, const char* of_what) {
  const Tensor wide = Integers(numbers, "indices");
  const auto describe = [what, of_what](int64_t number, int64_t limit) {
    return graph::Text(what, " ", number, " is out of range for ", limit, " ", of_what);
  };
  return Checked(wide, (wide < 0) | (wide >= ScalarOf(size, i64)), describe, size);
}

Tensor CheckedLengths(const Tensor& lengths, Size longest) {
  const Tensor wide = Integers(lengths, "lengths");
  const auto describe = [](int64_t length, int64_t limit) {
    return graph::Text("a length must lie in [0, ", limit, "], but one is ", length);
  };
  return Checked(wide, (wide < 0) | (wide > ScalarOf(longest, i64)), describe, longest);
}

Tensor TakeChecked(const Tensor& x, const Tensor& indices, int axis, int axes) {
  if (QuantizedOf(NodeOf(x)) != nullptr && axis == 0 && axes == 1) return DecodeRows(x, indices);
  return Reshape(Apply(Op::kTake, {NodeOf(x), NodeOf(indices)}, graph::TakeAxes{axis, axes}),
                 TakenShape(ShapeOf(x), ShapeOf(indices), axis, axes));
}

Tensor TakeAlongChecked(const Tensor& x, const Tensor& indices, int axis) {
  const Shape& shape = ShapeOf(x);
  return TakeChecked(x, PlacesInLines(shape, StartsOfLines(shape, axis), indices, axis), 0,
                     shape.rank());
}

Tensor CheckedPlaces(const Shape& shape, const Tensor& indices, int axis) {
  axis = AxisIn(shape, axis);
  if (ShapeOf(indices).rank() != shape.rank() ||
      !graph::Broadcast(graph::WithSize(shape, axis, 1), ShapeOf(indices))) {
    Fail<ShapeError>("shape ", shape, " and indices of shape ", ShapeOf(indices),
                     " must have one rank, and broadcast along all axes but ", axis);
  }
  // The starts come first, so that the lookup can join the loop that checks the indices.
  const Tensor starts = StartsOfLines(shape, axis);
  return PlacesInLines(shape, starts, CheckedIndices(indices, shape[axis], axis), axis);
}

Tensor PositionsOf(const Tensor& flags, Size capacity) {
  return Apply(Op::kPositions, {{capacity.code()}, i64}, {NodeOf(flags)});
}

Tensor ValuesFor(const Tensor& x, const Operand& values, DType dtype) {
  if (KindOf(ResultType(x, values)) > KindOf(DTypeOf(x))) {
    Fail<ShapeError>("values of type ", ResultType(x, values), " cannot go into ", DTypeOf(x));
  }
  return Convert(values, dtype);
}

Tensor Scatter(Op op, const Tensor& x, const Tensor& indices, const Operand& values, int axis) {
  const Shape& shape = ShapeOf(x);
  axis = AxisIn(shape, axis);
  const DType dtype = DTypeOf(x);
  const DType lane = op == Op::kScatterAdd ? kernels::LaneOf(dtype) : dtype;
  const Tensor places = CheckedIndices(indices, shape[axis], axis);
  const Tensor spread =
      Reshape(broadcast_to(ValuesFor(x, values, lane), TakenShape(shape, ShapeOf(indices), axis)),
              graph::WithSize(shape, axis, graph::CountOf(ShapeOf(places))));
  return Cast(
      Apply(op, {NodeOf(Cast(x, lane)), NodeOf(places), NodeOf(spread)}, graph::Scatter{axis}),
      dtype);
}

Tensor MatchLabels(const Tensor& labels, Size classes, std::optional<int64_t> ignored) {
  const Tensor wide = Integers(labels, "labels");
  Tensor bad = (wide < 0) | (wide >= ScalarOf(classes, i64));
  if (ignored) bad = bad & (wide != *ignored);
  const auto describe = [](int64_t label, int64_t limit) {
    return graph::Text("label ", label, " is out of range for ", limit, " classes");
  };
  // A loop with 32-bit lanes alone takes twice as many at once.
  const DType dtype = classes.known() && std::in_range<int32_t>(classes.code()) ? i32 : i64;
  return expand_dims(Cast(Checked(wide, bad, describe, classes), dtype), -1) ==
         IotaAlong({classes.code()}, 0, dtype);
}

}  // namespace internal

using namespace internal;

Tensor take(Input x, Input indices, int axis) {
  const Call call("take", x);
  axis = AxisIn(ShapeOf(x), axis);
  return TakeChecked(x.tensor(), CheckedIndices(indices.tensor(), ShapeOf(x)[axis], axis), axis);
}

Tensor take_along_axis(Input x, Input indices, int axis) {
  const Call call("take_along_axis", x);
  return TakeChecked(x.tensor(), CheckedPlaces(ShapeOf(x), indices.tensor(), axis), 0,
                     ShapeOf(x).rank());
}

Tensor scatter_add(Input x, Input indices, Operand values, int axis) {
  const Call call("scatter_add", x);
  return Scatter(Op::kScatterAdd, x.tensor(), indices.tensor(), values, axis);
}

Tensor one_hot(Input labels, int64_t classes) {
  const Call call("one_hot", labels);
  if (classes < 0) Fail<ValueError>("the number of classes cannot be negative, but is ", classes);
  return Cast(MatchLabels(labels.tensor(), classes, std::nullopt), DefaultDType());
}

}  // namespace lull
