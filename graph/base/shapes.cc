#include "graph/base/shapes.h"

#include <algorithm>
#include <array>

#include "graph/base/call.h"

namespace lull::graph {

using kernels::Dims;
using kernels::ToDims;

std::optional<Shape> Broadcast(const Shape& a, const Shape& b) {
  if (a.rank() < b.rank()) return Broadcast(b, a);
  Dims dims = ToDims(a);
  for (int axis = -b.rank(); axis < 0; ++axis) {
    const Size one_way = Stretch(a[axis], b[axis]);
    const Size other_way = Stretch(b[axis], a[axis]);
    if (!RequireEqual(one_way, other_way)) return std::nullopt;
    dims.end()[axis] = (other_way.known() ? other_way : one_way).code();
  }
  return ToShape(dims);
}

bool RequireEqual(const Shape& a, const Shape& b) {
  return std::ranges::equal(a, b, [](Size x, Size y) { return RequireEqual(x, y); });
}

Size CountOf(const Shape& shape) {
  Size count = 1;
  for (const Size size : shape) count = count * size;
  return count;
}

Shape WithSize(const Shape& shape, int axis, Size size) {
  Dims dims = ToDims(shape);
  dims[axis] = size.code();
  return ToShape(dims);
}

Shape WithAxis(const Shape& shape, int axis, Size size) {
  Dims dims = ToDims(shape);
  dims.insert(dims.begin() + axis, size.code());
  return ToShape(dims);
}

Shape Joined(const Shape& outer, const Shape& inner) {
  Dims dims = ToDims(outer);
  dims.insert(dims.end(), inner.begin(), inner.end());
  return ToShape(dims);
}

Shape Part(const Shape& shape, int first, int last) {
  return Shape(std::span(shape.begin() + first, shape.begin() + last));
}

void CheckShape(const Shape& shape) {
  if (shape.rank() > Shape::max_rank) {
    Fail<ShapeError>("a tensor has at most ", Shape::max_rank, " axes, but shape ", shape, " has ",
                     shape.rank());
  }
  int64_t elements = 1;
  for (const int64_t size : shape) {
    if (size < 0 && Size(size).known())
      Fail<ShapeError>("sizes cannot be negative, but the shape is ", shape);
    if (__builtin_mul_overflow(elements, std::max<int64_t>(size, 1), &elements) ||
        elements > kMaxElements) {
      Fail<ShapeError>("the size overflows: shape ", shape, " has more than 2^59 elements");
    }
  }
}

Dims Order::Axes(int rank) const {
  Dims axes(rank);
  for (int place = 0; place < rank; ++place) axes[place] = (*this)[place];
  return axes;
}

Order Order::Inverse() const {
  std::array<int64_t, Shape::max_rank> places{};
  for (int place = 0; place < Shape::max_rank; ++place) places[(*this)[place]] = place;
  return Order(places);
}

Dims Permute(const Dims& dims, Order order) {
  Dims result(dims.size());
  for (int place = 0; place < std::ssize(dims); ++place) result[place] = dims[order[place]];
  return result;
}

Dims StridesIn(const Shape& shape, Order order) {
  Dims strides(shape.rank());
  int64_t stride = 1;
  for (int place = shape.rank() - 1; place >= 0; --place) {
    strides[order[place]] = stride;
    stride *= shape[order[place]];
  }
  return strides;
}

Dims BroadcastStrides(const Dims& strides, const Shape& from, const Shape& to) {
  Dims result(to.rank());
  for (int axis = -from.rank(); axis < 0; ++axis) {
    if (from[axis] != 1) result.end()[axis] = strides.end()[axis];
  }
  return result;
}

bool IsDense(const Shape& shape, const kernels::View& view, Order order) {
  int64_t stride = 1;
  for (int place = shape.rank() - 1; place >= 0; --place) {
    const int axis = order[place];
    if (shape[axis] != 1 && view.strides[axis] != stride) return kernels::Product(shape) == 0;
    stride *= shape[axis];
  }
  return true;
}

}  // namespace lull::graph
