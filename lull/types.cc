#include "lull/types.h"

#include <algorithm>
#include <array>
#include <ostream>
#include <sstream>
#include <string>

#include "lull/errors.h"

namespace lull {

Device Device::cuda(int index) {
  if (index < 0) throw ValueError("Device::cuda: index " + std::to_string(index) + " is negative");
  return Device(index);
}

Shape::Shape(std::initializer_list<Dim> sizes) : rank_(static_cast<int>(sizes.size())) {
  if (on_heap()) sizes_.heap = new int64_t[rank_];
  std::ranges::transform(sizes, on_heap() ? sizes_.heap : sizes_.local, &Dim::value);
}

Shape::Shape(std::span<const int64_t> sizes) : rank_(static_cast<int>(sizes.size())) {
  if (on_heap()) {
    copy_to_heap(sizes.data());
  } else {
    for (int i = 0; i < rank_; ++i) sizes_.local[i] = sizes[i];
  }
}

void Shape::copy_to_heap(const int64_t* sizes) {
  sizes_.heap = new int64_t[rank_];
  std::copy_n(sizes, rank_, sizes_.heap);
}

void Shape::throw_no_axis(int axis) const {
  std::ostringstream message;
  message << "axis " << axis << " is out of range for shape " << *this;
  throw ShapeError(message.str());
}

std::ostream& operator<<(std::ostream& out, DType dtype) {
  constexpr std::array kNames = {"boolean", "u8",  "i8",  "i32", "i64", "f16",
                                 "bf16",    "f32", "f64", "c64", "c128"};
  return out << kNames.at(static_cast<size_t>(dtype));
}

std::ostream& operator<<(std::ostream& out, Storage storage) {
  constexpr std::array kNames = {"dense", "row_sparse", "csr", "quantized"};
  return out << kNames.at(static_cast<size_t>(storage));
}

std::ostream& operator<<(std::ostream& out, const Device& device) {
  return device == Device::cpu() ? out << "cpu" : out << "cuda:" << device.gpu_;
}

std::ostream& operator<<(std::ostream& out, const Shape& shape) {
  out << '(';
  for (int axis = 0; axis < shape.rank(); ++axis) out << (axis > 0 ? ", " : "") << shape[axis];
  return out << (shape.rank() == 1 ? ",)" : ")");
}

}  // namespace lull
