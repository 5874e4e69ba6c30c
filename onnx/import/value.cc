#include "onnx/import/value.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>
#include <utility>

namespace lull::onnx::detail {
namespace {

Ints RowMajorStrides(const Ints& shape) {
  Ints strides(shape.size());
  std::exclusive_scan(shape.rbegin(), shape.rend(), strides.rbegin(), int64_t{1},
                      std::multiplies());
  return strides;
}

Value Viewed(const Known& x, const Ints& shape, const Ints& strides, int64_t offset) {
  Known view{shape, x.dtype, std::vector<Exact>(CountOf(shape))};
  for (int64_t i = 0; i < std::ssize(view.elements); ++i) {
    int64_t place = offset;
    for (int64_t axis = std::ssize(shape) - 1, rest = i; axis >= 0; rest /= shape[axis--])
      place += rest % shape[axis] * strides[axis];
    view.elements[i] = x.elements[place];
  }
  return Value(std::move(view));
}

// Empty if the type cannot hold it, or the host does not round as a kernel would.
std::optional<Exact> Rounded(Exact x, DType dtype) {
  const auto within = [whole = std::trunc(x)](Exact low, Exact high) {
    return whole >= low && whole <= high ? std::optional(whole + 0) : std::nullopt;
  };
  switch (dtype) {
    case boolean: return x != 0 ? 1 : 0;
    case u8: return within(0, UINT8_MAX);
    case i8: return within(INT8_MIN, INT8_MAX);
    case i32: return within(INT32_MIN, INT32_MAX);
    case i64: return within(INT64_MIN, INT64_MAX);
    case f32: return static_cast<float>(x);
    case f64: return static_cast<double>(x);
    default: return std::nullopt;
  }
}

bool HasOpenSize(const Known& x) {
  return !IsFloat(x.dtype) &&
         std::ranges::any_of(x.elements, [](Exact e) { return std::isnan(e); });
}

template <class T>
T Only(const std::vector<T>& all) {
  if (all.size() != 1) Fail<ShapeError>("it needs one number, but there are ", all.size());
  return all[0];
}

}  // namespace

Value Value::Constant(const Tensor& tensor) {
  if (!tensor.defined() || tensor.size() > kMaxKnown || tensor.dtype() >= c64) return tensor;
  Known known{{tensor.shape().begin(), tensor.shape().end()}, tensor.dtype()};
  const auto assign = [&](const auto& all) { known.elements.assign(all.begin(), all.end()); };
  if (tensor.size() > 0)
    IsFloat(known.dtype) ? assign(tensor.to_vector<double>()) : assign(tensor.to_vector<int64_t>());
  return Value(std::move(known));
}

Value Value::With(Tensor current) const {
  Value both = *this;
  both.tensor_ = std::move(current);
  return both;
}

const Values& Value::items() const {
  if (items_ == nullptr) Fail<ValueError>("an input must be a sequence");
  return *items_;
}

const Known& Value::Closed() const {
  if (numbers_ == nullptr) Fail<ValueError>("an input must be a tensor");
  if (HasOpenSize(*numbers_)) Fail<ValueError>("it depends on the size of the batch");
  return *numbers_;
}

Tensor Value::tensor() const {
  if (tensor_.defined()) return tensor_;
  const Known& x = Closed();
  if (x.elements.size() == 1) {
    return IsFloat(x.dtype) ? full(x.shape, number(), x.dtype) : full(x.shape, integer(), x.dtype);
  }
  return IsFloat(x.dtype) ? from_data(floats(), x.shape, x.dtype)
                          : from_data(integers(), x.shape, x.dtype);
}

DType Value::dtype() const { return known() != nullptr ? numbers_->dtype : tensor().dtype(); }

int Value::rank() const {
  return known() != nullptr ? static_cast<int>(numbers_->shape.size())
                            : spec_of(tensor()).shape->rank();
}

int Value::axis(int64_t given, int added) const {
  const int axes = rank() + added;
  if (given < -axes || given >= axes)
    Fail<ShapeError>("axis ", given, " is out of range for rank ", axes);
  return static_cast<int>(given < 0 ? given + axes : given);
}

int64_t Value::size(int axis) const {
  return known() != nullptr ? numbers_->shape[this->axis(axis)] : tensor().size(axis);
}

Ints Value::shape() const {
  if (known() != nullptr) return numbers_->shape;
  const Tensor x = tensor();
  return {x.shape().begin(), x.shape().end()};
}

Ints Value::open_shape() const {
  if (known() != nullptr) return numbers_->shape;
  const Shape shape = *spec_of(tensor()).shape;
  return {shape.begin(), shape.end()};
}

Ints Value::integers() const {
  if (numbers_ == nullptr || IsFloat(numbers_->dtype)) return tensor().to(i64).to_vector<int64_t>();
  return {Closed().elements.begin(), numbers_->elements.end()};
}

std::vector<double> Value::floats() const {
  if (numbers_ == nullptr) return tensor().to_vector<double>();
  return {Closed().elements.begin(), numbers_->elements.end()};
}

int64_t Value::integer() const { return Only(integers()); }
double Value::number() const { return Only(floats()); }

Weak::Weak(const Value& value) : dtype_(value.dtype()) {
  if (!value.is_number()) {
    tensor_ = value.tensor();
  } else {
    number_ = IsFloat(dtype_) ? Exact{value.number()} : value.integer();
  }
}

Weak::operator Operand() const {
  if (tensor_.defined()) return tensor_;
  if (IsFloat(dtype_)) return static_cast<double>(number_);
  return dtype_ == boolean ? Operand(number_ != 0) : Operand(static_cast<int64_t>(number_));
}

Value Reshaped(const Value& x, const Ints& shape) {
  const Known* const known = x.known();
  if (known == nullptr || std::ssize(shape) > Shape::max_rank) return reshape(x.tensor(), shape);
  Ints sizes = shape;
  const int64_t count = std::ssize(known->elements);
  if (const auto open = std::ranges::find(sizes, -1); open != sizes.end()) {
    *open = 1;
    *open = count / std::max<int64_t>(CountOf(sizes), 1);
  }
  if (CountOf(sizes) != count) return reshape(x.tensor(), shape);
  return Value(Known{sizes, known->dtype, known->elements});
}

Ints JointShape(Ints a, Ints b) {
  if (a.size() < b.size()) std::swap(a, b);
  for (auto wide = a.rbegin(), narrow = b.rbegin(); narrow != b.rend(); ++wide, ++narrow) {
    if (*wide == 1) *wide = *narrow;
    if (*narrow != 1 && *narrow != *wide)
      Fail<ShapeError>("shapes ", Shape(a), " and ", Shape(b), " do not broadcast");
  }
  return a;
}

Value Broadcast(const Value& x, const Ints& shape) {
  const Known* const known = x.known();
  if (known == nullptr || CountOf(shape) > kMaxKnown || JointShape(known->shape, shape) != shape)
    return broadcast_to(x.tensor(), shape);
  if (known->shape == shape) return x;
  Ints strides = RowMajorStrides(known->shape);
  for (size_t axis = 0; axis < strides.size(); ++axis)
    strides[axis] *= known->shape[axis] == 1 ? 0 : 1;
  strides.insert(strides.begin(), shape.size() - strides.size(), 0);
  return Viewed(*known, shape, strides, 0);
}

Value Transposed(const Value& x, const Ints& order) {
  Ints all(x.rank());
  std::iota(all.begin(), all.end(), 0);
  if (x.known() == nullptr || !std::ranges::is_permutation(order, all))
    return transpose(x.tensor(), order);
  const Ints own = RowMajorStrides(x.known()->shape);
  Ints shape = order, strides = order;
  for (size_t i = 0; i < order.size(); ++i) {
    shape[i] = x.known()->shape[order[i]];
    strides[i] = own[order[i]];
  }
  return Viewed(*x.known(), shape, strides, 0);
}

Tensor Along(const Tensor& x, int axis, const Slice& slice) {
  const Slice all;
  switch (axis) {
    case 0: return x[slice];
    case 1: return x[{all, slice}];
    case 2: return x[{all, all, slice}];
    case 3: return x[{all, all, all, slice}];
    default: return swapaxes(swapaxes(x, 0, axis)[slice], 0, axis);
  }
}

Value Sliced(const Value& x, int axis, int64_t start, int64_t count, int64_t step) {
  if (count <= 1) step = 1;
  if (count == 0) start = 0;
  if (x.known() == nullptr) {
    const int64_t stop = start + (count - 1) * step + (step > 0 ? 1 : -1);
    return Along(x.tensor(), axis, {start, stop < 0 ? std::nullopt : std::optional(stop), step});
  }
  Ints shape = x.known()->shape, strides = RowMajorStrides(shape);
  shape[axis] = count;
  const int64_t offset = start * std::exchange(strides[axis], strides[axis] * step);
  return Viewed(*x.known(), shape, strides, offset);
}

Value Taken(const Value& x, const Value& indices, int axis) {
  const bool on_host = x.known() != nullptr && indices.known() != nullptr;
  if ((!on_host && !indices.is_number()) || !IsInteger(indices.dtype()) ||
      indices.known()->elements.empty())
    return take(x.tensor(), indices.tensor(), axis);
  const int64_t size = x.size(axis);
  Values parts;
  for (const int64_t index : indices.integers()) {
    if (index < -size || index >= size)
      Fail<ValueError>("index ", index, " is out of range for axis ", axis, " of size ", size);
    parts.push_back(Sliced(x, axis, index < 0 ? index + size : index, 1));
  }
  if (!on_host) return squeeze(parts[0].tensor(), axis);
  Ints shape = x.shape();
  shape.insert(shape.erase(shape.begin() + axis), indices.known()->shape.begin(),
               indices.known()->shape.end());
  return Reshaped(Joined(parts, axis), shape);
}

Value Joined(const Values& parts, int axis) {
  if (parts.size() == 1) return parts[0];
  Ints shape = parts.at(0).open_shape();
  int64_t total = 0, count = 0;
  const bool on_host = std::ranges::all_of(parts, [&](const Value& part) {
    const Known* const known = part.known();
    if (known == nullptr || known->dtype != parts[0].dtype() || known->shape.size() != shape.size())
      return false;
    total += shape[axis] = known->shape[axis];
    count += std::ssize(known->elements);
    return shape == known->shape && count <= kMaxKnown && total <= kMaxKnown;
  });
  if (!on_host) {
    Tensors tensors(parts.size());
    std::ranges::transform(parts, tensors.begin(), &Value::tensor);
    return concat(tensors, axis);
  }
  shape[axis] = total;
  Known whole{shape, parts[0].dtype()};
  const int64_t rows = count == 0 ? 0 : CountOf(std::span(shape).first(axis));
  for (int64_t row = 0; row < rows; ++row) {
    for (const Value& part : parts) {
      const std::vector<Exact>& own = part.known()->elements;
      const int64_t length = std::ssize(own) / rows;
      whole.elements.insert(whole.elements.end(), own.begin() + row * length,
                            own.begin() + (row + 1) * length);
    }
  }
  return Value(std::move(whole));
}

Value OnHost(const Values& operands, DType dtype, HostFunction function) {
  const auto stays = [](const Value& x) {
    return x.known() != nullptr && !HasOpenSize(*x.known());
  };
  if (function == nullptr || !std::ranges::all_of(operands, stays)) return {};
  Known result{{}, dtype};
  for (const Value& x : operands) result.shape = JointShape(result.shape, x.known()->shape);
  if (CountOf(result.shape) > kMaxKnown) return {};
  std::array<Value, 3> spread;
  for (size_t i = 0; i < operands.size(); ++i) spread.at(i) = Broadcast(operands[i], result.shape);
  result.elements.resize(CountOf(result.shape));
  for (size_t at = 0; at < result.elements.size(); ++at) {
    std::array<Exact, 3> x{};
    for (size_t i = 0; i < operands.size(); ++i) x[i] = spread[i].known()->elements[at];
    const std::optional<Exact> y = Rounded(function(x.data()), dtype);
    if (!y) return {};
    result.elements[at] = *y;
  }
  return Value(std::move(result));
}

}  // namespace lull::onnx::detail
