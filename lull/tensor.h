// Tensors, variables, and the types through which ops take them.
#pragma once

#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <iosfwd>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <type_traits>
#include <utility>
#include <variant>
#include <vector>

#include "lull/types.h"

namespace lull {

struct Index;

namespace internal {

struct Access;
struct Node;
class ParameterStore;
class VariableState;

// A C++ arithmetic type, described at run time.
struct HostType {
  enum Kind : uint8_t { boolean, signed_integer, unsigned_integer, floating, complex } kind;
  uint8_t bytes;
};
template <AnyNumber T>
inline constexpr HostType host_type = {std::same_as<T, bool>    ? HostType::boolean
                                       : ComplexNumber<T>       ? HostType::complex
                                       : std::floating_point<T> ? HostType::floating
                                       : std::is_signed_v<T>    ? HostType::signed_integer
                                                                : HostType::unsigned_integer,
                                       sizeof(T)};

// A host number, kept exactly.
using Scalar = std::variant<bool, int64_t, double>;
template <Number T>
Scalar to_scalar(T value) {
  if constexpr (std::same_as<T, bool>) {
    return value;
  } else if constexpr (std::integral<T>) {
    if (std::in_range<int64_t>(+value)) return static_cast<int64_t>(value);
  }
  return static_cast<double>(value);
}

}  // namespace internal

// A parameter for a number of any type, which keeps every digit of a large integer.
struct HostNumber {
  template <Number T>
  HostNumber(T number) : value(internal::to_scalar(number)) {}
  internal::Scalar value;
};

// A cheap, shareable handle to an immutable value that may not have been computed yet.
class Tensor {
 public:
  // Undefined; using it throws ValueError.
  Tensor() = default;
  Tensor(const Tensor& other);
  Tensor(Tensor&& other) noexcept : node_(std::exchange(other.node_, nullptr)) {}
  // Only on lvalues, so that x[0] = y, which would do nothing, does not compile.
  Tensor& operator=(const Tensor& other) &;
  Tensor& operator=(Tensor&& other) & noexcept {
    Tensor taken(std::move(other));
    std::swap(node_, taken.node_);
    return *this;
  }
  ~Tensor() {
    if (node_ != nullptr) release();
  }

  bool defined() const { return node_ != nullptr; }
  const Shape& shape(Location = Location::current()) const;
  // The number of elements.
  int64_t size(Location = Location::current()) const;
  // Along one axis.
  int64_t size(int axis, Location = Location::current()) const;
  DType dtype(Location = Location::current()) const;
  Device device(Location = Location::current()) const;
  Options options(Location = Location::current()) const;
  Storage storage(Location = Location::current()) const;
  // Whether the value is stored, so that a read runs nothing for it.
  bool is_evaluated(Location = Location::current()) const;

  // Converts the type, or copies to another device. Floats are truncated to integers, and integers
  // wrap. A complex type converts only to the other one, or to boolean.
  Tensor to(Options options, Location = Location::current()) const;
  // NumPy's indexing; see Index.
  Tensor operator[](const Index& index) const;
  Tensor operator[](std::initializer_list<Index> indices) const;

  // Reads. They compute the value and convert it to T; one that an integer T cannot hold throws.
  // With no type named they never round: that throws too, as does to_vector() of any f64.
  double item(Location = Location::current()) const;
  std::vector<float> to_vector(Location = Location::current()) const;
  template <AnyNumber T>
  T item(Location location = Location::current()) const {
    T value{};
    read_one(internal::host_type<T>, &value, location);
    return value;
  }
  // The elements in row-major order.
  template <AnyNumber T>
  std::vector<T> to_vector(Location location = Location::current()) const {
    const std::shared_ptr<const void> elements = read_all(internal::host_type<T>, location);
    const T* const first = static_cast<const T*>(elements.get());
    return std::vector<T>(first, first + size());
  }
  // Reads a tensor of exactly one element.
  explicit operator bool() const;

 private:
  friend internal::Access;

  void release() noexcept;
  void read_one(internal::HostType type, void* out, Location location) const;
  std::shared_ptr<const void> read_all(internal::HostType type, Location location) const;

  internal::Node* node_ = nullptr;
};
using Tensors = std::vector<Tensor>;

// A std::map, whose `at` throws ValueError with the nearest names.
class NamedTensors : public std::map<std::string, Tensor> {
 public:
  using map::map;
  NamedTensors() = default;
  NamedTensors(map tensors) : map(std::move(tensors)) {}

  const Tensor& at(const std::string& name, Location = Location::current()) const;
  Tensor& at(const std::string& name, Location = Location::current());
  // Those named "name.*", without that prefix. There must be one.
  NamedTensors under(const std::string& name, Location = Location::current()) const;
};

// These would read silently; use &, | and ~.
void operator&&(const Tensor&, const Tensor&) = delete;
void operator||(const Tensor&, const Tensor&) = delete;
void operator!(const Tensor&) = delete;

// A shared handle to state. A write takes effect at the call, once; earlier reads keep the earlier
// value.
class Variable {
 public:
  // Undefined; using it throws ValueError.
  Variable() = default;
  // Only a floating-point variable can be trainable; for others the flag is ignored.
  explicit Variable(const Tensor& initial, bool trainable = true, Location = Location::current());
  Variable(const Variable&, bool) = delete;

  bool defined() const { return state_ != nullptr; }
  // Whether both are the same state; == compares elements.
  bool is(const Variable& other) const { return state_ == other.state_; }
  // Its full name in its Parameters, or empty.
  const std::string& name(Location = Location::current()) const;
  const Shape& shape(Location = Location::current()) const;
  DType dtype(Location = Location::current()) const;
  Device device(Location location = Location::current()) const { return value(location).device(); }
  // The number of writes so far.
  uint64_t version(Location = Location::current()) const;
  bool trainable(Location = Location::current()) const;
  void set_trainable(bool trainable, Location = Location::current());

  // The current version. Later writes do not change it.
  Tensor value(Location = Location::current()) const;
  operator Tensor() const;
  Tensor operator[](const Index& index) const;
  Tensor operator[](std::initializer_list<Index> indices) const;
  double item(Location location = Location::current()) const {
    return value(location).item(location);
  }
  std::vector<float> to_vector(Location location = Location::current()) const {
    return value(location).to_vector(location);
  }
  template <AnyNumber T>
  T item(Location location = Location::current()) const {
    return value(location).item<T>(location);
  }
  template <AnyNumber T>
  std::vector<T> to_vector(Location location = Location::current()) const {
    return value(location).to_vector<T>(location);
  }
  int64_t size(Location location = Location::current()) const { return value(location).size(); }
  int64_t size(int axis, Location location = Location::current()) const {
    return value(location).size(axis, location);
  }
  Tensor to(Options options, Location location = Location::current()) const {
    return value(location).to(options, location);
  }
  // Written by backward(); undefined before.
  Tensor grad(Location = Location::current()) const;
  void clear_grad(Location = Location::current());

  // The value must have this variable's shape, type and device.
  void assign(const Tensor& value, Location = Location::current());
  // Replaces the given rows; the last of equal indices wins. The values broadcast.
  void scatter_assign(const Tensor& rows, const Tensor& values, Location = Location::current());
  // Adds to the given rows; equal indices add up.
  void scatter_add(const Tensor& rows, const Tensor& values, Location = Location::current());

 private:
  friend internal::Access;

  std::shared_ptr<internal::VariableState> state_;
};
using Variables = std::vector<Variable>;

// An op's argument: a tensor, or a variable's current version. The conversion records the caller's
// line. Like a string_view it borrows, so use it only as a parameter.
class Input {
 public:
  Input(const Tensor& tensor, Location location = Location::current())
      : tensor_(&tensor), location_(location) {}
  Input(const Variable& variable, Location location = Location::current());

  const Tensor& tensor() const { return tensor_ != nullptr ? *tensor_ : version_; }
  // Null for a tensor.
  const Variable* variable() const { return variable_; }
  Location location() const { return location_; }

 private:
  const Tensor* tensor_ = nullptr;
  const Variable* variable_ = nullptr;
  Tensor version_;
  Location location_;
};

// An Input or a host number. A number is weak: it takes the type of the tensor beside it.
class Operand {
 public:
  Operand(const Tensor& tensor, Location location = Location::current())
      : tensor_(&tensor), location_(location) {}
  Operand(const Variable& variable, Location location = Location::current());
  Operand(const Input& input) : tensor_(&input.tensor()), location_(input.location()) {}
  template <Number T>
  Operand(T number, Location location = Location::current())
      : number_(internal::to_scalar(number)), location_(location) {}
  template <ComplexNumber T>
  Operand(T number, Location location = Location::current())
      : Operand(number.real(), number.imag(), location) {}

  bool is_complex_number() const { return is_complex_number_; }
  // Undefined for a real number.
  const Tensor& tensor() const { return tensor_ != nullptr ? *tensor_ : version_; }
  const std::optional<internal::Scalar>& number() const { return number_; }
  Location location() const { return location_; }

 private:
  Operand(double real, double imaginary, Location location);

  const Tensor* tensor_ = nullptr;
  Tensor version_;
  std::optional<internal::Scalar> number_;
  Location location_;
  bool is_complex_number_ = false;
};

// Python's ":" is Slice{}, "1:" is Slice{1, {}} and "::-1" is Slice{{}, {}, -1}.
struct Slice {
  Slice() = default;
  Slice(std::optional<int64_t> from, std::optional<int64_t> to, int64_t by = 1)
      : start(from), stop(to), step(by) {}

  std::optional<int64_t> start, stop;
  int64_t step = 1;
};
inline constexpr struct NewAxis {
} new_axis;
inline constexpr struct Ellipsis {
} ellipsis;

// x[3], x[rows], x[{Slice{}, Slice{1, {}}}], x[{ellipsis, -1}]. A tensor holds integers, or is a
// mask of booleans, which is read since it decides the shape.
struct Index {
  template <Integer I>
  Index(I at, Location where = Location::current())
      : value(static_cast<int64_t>(at)), location(where) {}
  Index(Slice slice, Location where = Location::current()) : value(slice), location(where) {}
  Index(NewAxis axis, Location where = Location::current()) : value(axis), location(where) {}
  Index(Ellipsis rest, Location where = Location::current()) : value(rest), location(where) {}
  Index(const Tensor& at, Location where = Location::current()) : value(at), location(where) {}
  Index(const Variable& at, Location where = Location::current())
      : value(at.value(where)), location(where) {}

  std::variant<int64_t, Slice, NewAxis, Ellipsis, Tensor> value;
  Location location;
};

// Reads the value and prints it as NumPy's print does; past 1,000 elements, only the edges. See
// PrintOptions.
std::ostream& operator<<(std::ostream& out, const Tensor& tensor);

// Computes and stores all of them in one flush.
void eval(const Tensors& tensors, Location = Location::current());
void eval(const std::convertible_to<Input> auto& one, Location location = Location::current()) {
  eval(Tensors{Input(one).tensor()}, location);
}

}  // namespace lull
