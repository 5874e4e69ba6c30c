// Arithmetic on shapes, shared by inference rules and the API's ops. Up to CheckShape, sizes may be
// unknown.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <optional>

#include "graph/base/size.h"
#include "kernels/ir/kernel.h"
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

// Leaves room for a size in bytes, and for a step beside its axis.
inline constexpr int64_t kMaxElements = int64_t{1} << 59;
// Throws ShapeError for a negative size, too many axes, or more elements than memory can address.
void CheckShape(const Shape& shape);

// A permutation of axes, in one word. Axes past those given stay where they are.
class Order {
 public:
  constexpr Order() = default;
  constexpr explicit Order(std::span<const int64_t> axes) {
    for (int place = 0; place < std::ssize(axes); ++place)
      digits_ ^= static_cast<uint64_t>(place ^ axes[place]) << (4 * place);
  }

  constexpr int operator[](int place) const {
    return static_cast<int>(digits_ >> (4 * place) & 15);
  }
  kernels::Dims Axes(int rank) const;
  Order Inverse() const;
  int64_t word() const { return static_cast<int64_t>(digits_); }
  bool operator==(const Order&) const = default;

 private:
  uint64_t digits_ = 0xfedcba9876543210;
};
inline constexpr Order kRowMajor;

// Some of a shape's axes.
class AxisSet {
 public:
  constexpr AxisSet() = default;
  constexpr AxisSet(std::initializer_list<int> axes) {
    for (const int axis : axes) insert(axis);
  }
  static constexpr AxisSet All(int rank) { return AxisSet((1U << rank) - 1); }

  constexpr void insert(int axis) { bits_ |= 1U << axis; }
  constexpr bool contains(int axis) const { return (bits_ >> axis & 1) != 0; }
  constexpr bool empty() const { return bits_ == 0; }
  // These axes, once a new one stands before them.
  constexpr AxisSet Shifted() const { return AxisSet(bits_ << 1); }

 private:
  constexpr explicit AxisSet(uint32_t bits) : bits_(bits) {}

  uint32_t bits_ = 0;
};

// Element i of the result is element order[i] of the sizes or strides.
kernels::Dims Permute(const kernels::Dims& dims, Order order);
// The strides of a dense array whose axes lie in that order, from the outermost in.
kernels::Dims StridesIn(const Shape& shape, Order order);

// The strides with which a view of shape `from` is read when it is broadcast to `to`.
kernels::Dims BroadcastStrides(const kernels::Dims& strides, const Shape& from, const Shape& to);
// Whether the elements lie one after another, with the axes in that order.
bool IsDense(const Shape& shape, const kernels::View& view, Order order = kRowMajor);

}  // namespace lull::graph
