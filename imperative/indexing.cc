// x[...], by NumPy's rules.
#include <algorithm>
#include <span>
#include <variant>
#include <vector>

#include "imperative/lookup.h"
#include "imperative/record.h"

namespace lull {

using namespace internal;

namespace {

template <class T>
int CountOf(std::span<const Index> indices) {
  return static_cast<int>(std::ranges::count_if(
      indices, [](const Index& index) { return std::holds_alternative<T>(index.value); }));
}

Tensor ApplySlice(const Tensor& x, int axis, const Slice& slice) {
  if (slice.step == 0) Fail<ValueError>("a slice's step must not be 0");
  if (!slice.start && !slice.stop && slice.step == 1) return x;
  const Size size = ShapeOf(x)[axis];
  // Past any size, a larger number means nothing more, and could overflow.
  const int64_t step = std::clamp(slice.step, 1 - graph::kMaxElements, graph::kMaxElements - 1);
  const Size low = step > 0 ? 0 : -1;
  const Size high = low + size;
  const auto bound = [&](std::optional<int64_t> given, Size otherwise) {
    if (!given) return otherwise;
    return *given < 0 ? Max(size + std::max(*given, -2 * graph::kMaxElements), low)
                      : Min(*given, high);
  };
  const Size start = bound(slice.start, step > 0 ? low : high);
  const Size stop = bound(slice.stop, step > 0 ? high : low);
  const Size count = (stop - start + (step > 0 ? step - 1 : step + 1)) / step;
  return SliceAxis(x, axis, start, Max(count, 0), step);
}

Tensor ApplyInteger(const Tensor& x, int axis, int64_t at) {
  const Size size = ShapeOf(x)[axis];
  if (!RequireAtMost(at < 0 ? ~at : at, size - 1)) {
    Fail<ValueError>("index ", at, " is out of range for axis ", axis, " of size ", size);
  }
  return SliceAxis(x, axis, at < 0 ? size + at : at, 1);
}

// The index tensors of one expression, which broadcast and pick elements together.
struct Gather {
  std::vector<int> axes;  // Of the sliced tensor.
  Tensor places;          // In those axes, merged into one.
  int first_index = 0, last_index = 0;

  void Add(int position, int axis, Size size, const Tensor& checked) {
    if (axes.empty()) first_index = position;
    last_index = position;
    axes.push_back(axis);
    if (checked.defined())
      places = places.defined() ? places * ScalarOf(size, i64) + checked : checked;
  }

  // The picked axes take the place of the indexed ones if those are adjacent, and else come first.
  Tensor From(const Tensor& x) const {
    const Shape& shape = ShapeOf(x);
    const int at = last_index - first_index + 1 == std::ssize(axes) ? axes[0] : 0;
    std::vector<int> order;
    for (int axis = 0; axis < shape.rank(); ++axis) {
      if (std::ranges::count(axes, axis) == 0) order.push_back(axis);
    }
    order.insert(order.begin() + at, axes.begin(), axes.end());
    return TakeChecked(transpose(x, order), places, at, static_cast<int>(axes.size()));
  }
};

Tensor Select(const Tensor& x, std::span<const Index> indices) {
  const Call call("operator[]", indices.empty() ? Location() : indices[0].location, x);
  const Shape& shape = ShapeOf(x);
  const bool gathers = CountOf<Tensor>(indices) > 0;
  const int used = CountOf<int64_t>(indices) + CountOf<Slice>(indices) + CountOf<Tensor>(indices);
  if (used > shape.rank()) Fail<ShapeError>(used, " indices are too many for shape ", shape);
  if (CountOf<Ellipsis>(indices) > 1) Fail<ValueError>("there may be only one ellipsis");

  Tensor sliced = x;
  Dims dims;
  Gather gather;
  int axis = 0;
  const auto keep_axes = [&](int count) {
    for (; count > 0; --count) dims.push_back(ShapeOf(sliced)[axis++]);
  };
  for (int position = 0; position < std::ssize(indices); ++position) {
    const auto& index = indices[position].value;
    const auto next = static_cast<int>(dims.size());
    if (const auto* slice = std::get_if<Slice>(&index)) {
      sliced = ApplySlice(sliced, axis, *slice);
      keep_axes(1);
    } else if (const auto* at = std::get_if<int64_t>(&index)) {
      sliced = ApplyInteger(sliced, axis, *at);
      // Beside a tensor, an integer counts as one when the picked axes are placed.
      if (gathers) gather.Add(position, next, 1, {});
      gathers ? keep_axes(1) : void(++axis);
    } else if (const auto* tensor = std::get_if<Tensor>(&index)) {
      gather.Add(position, next, shape[axis], CheckedIndices(*tensor, shape[axis], axis));
      keep_axes(1);
    } else if (std::holds_alternative<NewAxis>(index)) {
      dims.push_back(1);
    } else {
      keep_axes(shape.rank() - used);
    }
  }
  keep_axes(shape.rank() - axis);
  sliced = Reshape(sliced, graph::ToShape(dims));
  return gathers ? gather.From(sliced) : sliced;
}

}  // namespace

Tensor updated(Input x, std::initializer_list<Index> indices, Operand values) {
  const Call call("updated", x);
  const Shape& shape = ShapeOf(x);
  // Axis by axis, so that only the places that are picked are ever computed.
  Tensor places = shape.rank() == 0 ? Select(zeros({}, i64), indices) : Tensor();
  for (int axis = 0; axis < shape.rank(); ++axis) {
    const Tensor offsets = IotaAlong(shape, axis, i64) * StrideOf(shape, axis);
    const Tensor picked = Select(broadcast_to(offsets, shape), indices);
    places = places.defined() ? places + picked : picked;
  }
  const Tensor spread = broadcast_to(ValuesFor(x.tensor(), values, DTypeOf(x)), ShapeOf(places));
  return Reshape(
      Apply(Op::kScatterAssign, {NodeOf(flatten(x)), NodeOf(places), NodeOf(flatten(spread))}),
      shape);
}

Tensor Tensor::operator[](const Index& index) const { return Select(*this, {&index, 1}); }

Tensor Tensor::operator[](std::initializer_list<Index> indices) const {
  return Select(*this, indices);
}

}  // namespace lull
