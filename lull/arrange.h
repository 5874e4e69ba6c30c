// Ops that move elements: views, joins, padding and lookups. Each means what NumPy's does.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <utility>
#include <vector>

#include "lull/tensor.h"
#include "lull/types.h"

namespace lull {

// One size may be -1, and is then inferred.
Tensor reshape(Input x, const Shape& shape);
// Merges the axes from first_axis on.
Tensor flatten(Input x, int first_axis = 0);
Tensor broadcast_to(Input x, const Shape& shape);
// Axis i of the result is axis order[i] of x. By default the axes are reversed.
Tensor transpose(Input x, const Axes& order = {});
Tensor swapaxes(Input x, int a, int b);
// Drops the given axes, which must have size 1; by default, all that have.
Tensor squeeze(Input x, const Axes& axes = {});
Tensor expand_dims(Input x, int axis);
Tensor flip(Input x, const Axes& axes = {});
Tensor roll(Input x, int64_t shift, int axis);
// Repeats the whole tensor along each axis.
Tensor tile(Input x, const Shape& times);
// Repeats each element along one axis.
Tensor repeat(Input x, int64_t times, int axis);
// Zeroes what lies above (tril) or below (triu) diagonal k of the last two axes.
Tensor tril(Input x, int64_t k = 0);
Tensor triu(Input x, int64_t k = 0);

// Joins along an existing axis (concat) or a new one (stack). The types promote.
Tensor concat(const Tensors& parts, int axis = 0, Location = Location::current());
Tensor stack(const Tensors& parts, int axis = 0, Location = Location::current());
// Cuts into equal parts.
Tensors split(Input x, int64_t parts, int axis = 0);
// Cuts into parts of those sizes, which must add up to the axis's.
Tensors split(Input x, const std::vector<int64_t>& sizes, int axis = 0);
inline Tensors split(Input x, std::initializer_list<Dim> sizes, int axis = 0) {
  const Shape all(sizes);
  return split(std::move(x), std::vector(all.begin(), all.end()), axis);
}
// auto [q, k, v] = split<3>(x, -1);
template <size_t N>
std::array<Tensor, N> split(Input x, int axis = 0) {
  Tensors parts = split(std::move(x), N, axis);
  std::array<Tensor, N> result;
  for (size_t i = 0; i < N; ++i) result[i] = std::move(parts[i]);
  return result;
}
// One (before, after) pair for each axis, or a single pair for all of them.
Tensor pad(Input x, const std::vector<std::pair<int64_t, int64_t>>& widths, HostNumber value = 0);
// With x's own elements: 1 2 3 goes on as 2 1, as 3 3, or as 1 2.
enum class PadMode : uint8_t { reflect, edge, wrap };
Tensor pad(Input x, const std::vector<std::pair<int64_t, int64_t>>& widths, PadMode mode);

// Indices are integers, and negative ones count from the end. One that is out of range is a
// ValueError at the read.
Tensor take(Input x, Input indices, int axis = 0);
Tensor take_along_axis(Input x, Input indices, int axis);
// x with the values added at the places that take(x, indices, axis) reads.
Tensor scatter_add(Input x, Input indices, Operand values, int axis = 0);
enum class ScatterReduce : uint8_t { assign, sum, prod, mean, max, min };
struct ScatterOptions {
  ScatterReduce reduce = ScatterReduce::assign;  // Which keeps the last value for a place.
  bool include_self = true;  // Whether x's own element counts, at a place that gets values.
};
// x with the values put at the places that take_along_axis(x, indices, axis) reads. They broadcast.
Tensor scatter_along_axis(Input x, Input indices, Operand values, int axis,
                          ScatterOptions options = {});
// x with x[indices] replaced by the values, which broadcast. Of equal indices, the last wins.
Tensor updated(Input x, std::initializer_list<Index> indices, Operand values);
// A new last axis, in the default type, with 1 at each label. Labels lie in [0, classes).
Tensor one_hot(Input labels, int64_t classes);

}  // namespace lull
