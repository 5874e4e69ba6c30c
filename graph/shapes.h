// Arithmetic on shapes, shared by inference rules and the API's ops. Up to CheckShape, sizes may be
// unknown.
#pragma once

#include <cstdint>
#include <optional>

#include "graph/size.h"
#include "kernels/kernel.h"
#include "lull/types.h"

namespace lull::graph {

inline Shape ToShape(const kernels::Dims& dims) { return Shape(std::span<const int64_t>(dims)); }

// NumPy's rule. Empty if the two do not broadcast.
std::optional<Shape> Broadcast(const Shape& a, const Shape& b);

// RequireEqual, for the ranks and each size.
bool RequireEqual(const Shape& a, const Shape& b);
// The number of elements.
Size CountOf(const Shape& shape);

Shape WithSize(const Shape& shape, int axis, Size size);
// With a new axis of that size.
Shape WithAxis(const Shape& shape, int axis, Size size);
// The axes of one, and then those of the other.
Shape Joined(const Shape& outer, const Shape& inner);
// Axes [first, last).
Shape Part(const Shape& shape, int first, int last);

// Leaves room for a size in bytes, and for a step packed beside its axis.
inline constexpr int64_t kMaxElements = int64_t{1} << 59;
// Throws ShapeError for a negative size, too many axes, or more elements than memory can address.
void CheckShape(const Shape& shape);

// A permutation of axes, four bits each.
int64_t PackOrder(std::span<const int64_t> order);
kernels::Dims UnpackOrder(int64_t order, int rank);
constexpr int OrderAt(int64_t order, int place) {
  return static_cast<int>(order >> (4 * place) & 15);
}
inline constexpr auto kRowMajor = static_cast<int64_t>(0xfedcba9876543210);
// The order that undoes it.
int64_t Inverse(int64_t order, int rank);
// Element i of the result is element order[i] of the sizes or strides.
kernels::Dims Permute(const kernels::Dims& dims, int64_t order);
// The strides of a dense array whose axes lie in that order, from the outermost in.
kernels::Dims StridesIn(const Shape& shape, int64_t order);

// The strides with which a view of shape `from` is read when it is broadcast to `to`.
kernels::Dims BroadcastStrides(const kernels::Dims& strides, const Shape& from, const Shape& to);
// Whether the elements lie one after another, with the axes in that order.
bool IsDense(const Shape& shape, const kernels::View& view, int64_t order = kRowMajor);

}  // namespace lull::graph
