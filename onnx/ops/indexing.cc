// Ops that move elements by indices, or find those.
#include <array>

#include "onnx/ops/ops.h"

namespace lull::onnx::detail {
namespace {

Action BuildGather(Builder& node) {
  return
      [axis = node.Int("axis", 0)](const Inputs& x) { return Taken(x[0], x[1], x[0].axis(axis)); };
}

// The indices may be shorter than x along the other axes, and then count from its start.
Value CutToIndices(Value x, const Value& indices, int axis) {
  const Ints own = x.open_shape(),
             shorter = Exactly(own.size(), indices.open_shape(), "axes of indices");
  for (int other = 0; other < x.rank(); ++other) {
    if (other == axis || shorter[other] == own[other]) continue;
    if (indices.size(other) > x.size(other))
      Fail<ShapeError>("the indices are longer than the data along axis ", other);
    x = Sliced(x, other, 0, shorter[other]);
  }
  return x;
}

Action BuildGatherElements(Builder& node) {
  return [given = node.Int("axis", 0)](const Inputs& x) {
    const int axis = x[0].axis(given);
    return take_along_axis(CutToIndices(x[0], x[1], axis).tensor(), x.tensor(1), axis);
  };
}

ScatterReduce ReductionOf(Builder& node) {
  using enum ScatterReduce;
  return std::array{assign, sum, prod, max,
                    min}[node.Choice("reduction", {"none", "add", "mul", "max", "min"})];
}

Action BuildScatterElements(Builder& node) {
  return [given = node.Int("axis", 0), reduce = ReductionOf(node)](const Inputs& x) {
    const int axis = x[0].axis(given);
    const Value part = CutToIndices(x[0], x[1], axis);
    const Tensor changed =
        scatter_along_axis(part.tensor(), x.tensor(1), x.tensor(2), axis, {reduce});
    if (part.open_shape() == x[0].open_shape()) return changed;
    Widths rest(part.rank());
    for (int other = 0; other < part.rank(); ++other)
      rest[other].second = x[0].size(other) - part.size(other);
    return where(pad(ones(part.shape(), boolean), rest), pad(changed, rest), x.tensor(0));
  };
}

// x as rows, and the row that each tuple on the indices' last axis names.
struct Rows {
  Rows(const Value& x, const Value& indices, int batch_axes) {
    const Ints shape = x.shape();
    const int64_t count = indices.size(-1);
    if (batch_axes >= indices.rank() || count < 1 || count > x.rank() - batch_axes)
      Fail<ShapeError>("indices of shape ", Shape(indices.shape()), " do not fit ", Shape(shape));
    const auto outer = std::span(shape).first(batch_axes + count);
    inner.assign(shape.begin() + std::ssize(outer), shape.end());
    table = reshape(x.tensor(), {CountOf(outer), CountOf(inner)});
    Ints batch(shape.begin(), shape.begin() + batch_axes);
    batch.resize(indices.rank() - 1, 1);
    places = reshape(arange(CountOf(batch)), batch);
    // A lookup checks each index, and counts the negative ones from the end.
    for (int64_t i = 0; i < count; ++i) {
      const int64_t size = shape[batch_axes + i];
      places = places * size + take(arange(size), indices.tensor()[{ellipsis, i}]);
    }
  }

  Tensor table, places;
  Ints inner;
};

Action BuildGatherND(Builder& node) {
  return [batch_axes = node.Size("batch_dims", 0, 0)](const Inputs& x) {
    const Rows rows(x[0], x[1], batch_axes);
    Ints shape = Value(rows.places).shape();
    shape.insert(shape.end(), rows.inner.begin(), rows.inner.end());
    return reshape(take(rows.table, rows.places), shape);
  };
}

Action BuildScatterND(Builder& node) {
  return [reduce = ReductionOf(node)](const Inputs& x) {
    const Rows rows(x[0], x[1], 0);
    const Tensor places = flatten(rows.places),
                 values = reshape(x.tensor(2), {places.size(), CountOf(rows.inner)});
    return reshape(
        reduce == ScatterReduce::assign
            ? updated(rows.table, {places}, values)
            : scatter_along_axis(rows.table, expand_dims(places, 1), values, 0, {reduce}),
        x[0].shape());
  };
}

Action BuildTensorScatter(Builder& node) {
  return [given = node.Int("axis", -2),
          wraps = node.Choice("mode", {"linear", "circular"}) == 1](const Inputs& x) {
    const int axis = x[0].axis(given), rank = x[0].rank();
    const Tensor starts = AlongAxis(x[2].defined() ? x.tensor(2) : zeros(1, i64), 0, rank);
    const Tensor places = starts + AlongAxis(arange(x[1].size(axis)), axis, rank);
    return scatter_along_axis(x.tensor(0), wraps ? places % x[0].size(axis) : places, x.tensor(1),
                              axis);
  };
}

Action BuildCompress(Builder& node) {
  return [is_flat = !node.Has("axis"), axis = node.Int("axis", 0)](const Inputs& x) {
    const Tensor places = flatten(nonzero(flatten(x.tensor(1))));
    return is_flat ? take(flatten(x.tensor(0)), places)
                   : take(x.tensor(0), places, x[0].axis(axis));
  };
}

Action BuildReverseSequence(Builder& node) {
  return [batch = node.Int("batch_axis", 1), time = node.Int("time_axis", 0)](const Inputs& x) {
    const int rank = x[0].rank(), axis = x[0].axis(time);
    const Tensor lengths = AlongAxis(x.tensor(1), x[0].axis(batch), rank);
    const Tensor index = AlongAxis(arange(x[0].size(axis)), axis, rank);
    return take_along_axis(x.tensor(0), where(index < lengths, lengths - 1 - index, index), axis);
  };
}

Action BuildTopK(Builder& node) {
  node.Ignore({"sorted"});
  return [given = node.Int("axis", -1), is_largest = node.Flag("largest", true)](const Inputs& x) {
    const auto keyed = [&](const Tensor& y) {
      return is_largest ? y : IsFloat(y.dtype()) ? -y : ~y;
    };
    const auto [values, indices] = topk(keyed(x.tensor(0)), x[1].integer(), x[0].axis(given));
    return Values{keyed(values), indices};
  };
}

// Each row's place among the distinct ones. Sorting by a column keeps the order of those after it.
Tensor RanksOfRows(const Tensor& rows) {
  Tensor order = arange(rows.size(0));
  for (int64_t column = rows.size(1) - 1; column >= 0; --column)
    order = order[argsort(rows[{Slice{}, column}][order])];
  const Tensor sorted = rows[order];
  return cumsum(any_of(sorted != roll(sorted, 1, 0), 1), 0)[argsort(order)];
}

Action BuildUnique(Builder& node) {
  return [is_flat = !node.Has("axis"), given = node.Int("axis", 0),
          sorts = node.Flag("sorted", true)](const Inputs& x) {
    const Tensor all = is_flat ? flatten(x.tensor(0)) : x.tensor(0);
    const int axis = Value(all).axis(given);
    Unique found =
        unique_all(is_flat ? all : RanksOfRows(flatten(expand_dims(Moved(all, axis, 0), 1), 1)));
    if (!sorts) {
      const Tensor order = argsort(found.indices);
      found = {{}, found.indices[order], argsort(order)[found.inverse], found.counts[order]};
    }
    return Values{take(all, found.indices, axis), found.indices, found.inverse, found.counts};
  };
}

}  // namespace

void AddIndexingOps(OpTable& ops) {
  ops.insert({
      {"Gather", {2, 2, BuildGather}},
      {"GatherElements", {2, 2, BuildGatherElements}},
      {"GatherND", {2, 2, BuildGatherND}},
      {"Scatter", {3, 3, BuildScatterElements}},
      {"ScatterElements", {3, 3, BuildScatterElements}},
      {"ScatterND", {3, 3, BuildScatterND}},
      {"TensorScatter", {2, 3, BuildTensorScatter}},
      {"Compress", {2, 2, BuildCompress}},
      {"ReverseSequence", {2, 2, BuildReverseSequence}},
      {"NonZero", Plain(1, 1, [](const Inputs& x) { return transpose(nonzero(x.tensor(0))); })},
      {"TopK", {2, 2, BuildTopK}},
      {"Unique", {1, 1, BuildUnique}},
  });
}

}  // namespace lull::onnx::detail
