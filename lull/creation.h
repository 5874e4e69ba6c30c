// Tensors from numbers, from host memory and from random draws.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <memory>
#include <optional>
#include <ranges>
#include <span>
#include <vector>

#include "lull/arrange.h"
#include "lull/tensor.h"
#include "lull/types.h"

namespace lull {

// 2.5, {1, 2}, {{1.0, 2.0}, {3.0, 4.0}}: boolean, i32 for integers, else the default type, or the
// complex one of its precision.
struct Literal {
  template <Number T>
  Literal(T value) : number(internal::to_scalar(value)) {}
  template <ComplexNumber T>
  Literal(T value) : number(internal::to_scalar(value.real())), imaginary(value.imag()) {}
  Literal(std::initializer_list<Literal> list) : items(list) {}

  std::optional<internal::Scalar> number;
  std::optional<double> imaginary;
  std::vector<Literal> items;
};
Tensor tensor(const Literal& literal, Options options = {}, Location = Location::current());

namespace internal {
Tensor copy_from_host(const void* data, size_t count, HostType type, const Shape& shape,
                      Options options, Location location);
Tensor arange_of_floats(double start, double stop, double step, Options options, Location location);
struct GeneratorState;
}  // namespace internal

// Copies, in row-major order. The type is the elements' own unless the options name one; integer
// types that lull lacks widen to i32 or i64. One size may be -1.
template <std::ranges::contiguous_range R>
Tensor from_data(const R& data, const Shape& shape, Options options = {},
                 Location location = Location::current()) {
  return internal::copy_from_host(std::ranges::data(data), std::ranges::size(data),
                                  internal::host_type<std::ranges::range_value_t<R>>, shape,
                                  options, location);
}

// The same with one axis.
template <std::ranges::contiguous_range R>
Tensor from_data(const R& data) {
  return from_data(data, {std::ranges::size(data)});
}
template <std::ranges::contiguous_range R>
Tensor from_data(const R& data, std::convertible_to<Options> auto options,
                 Location location = Location::current()) {
  return from_data(data, {std::ranges::size(data)}, options, location);
}
// The same for a container of numbers, or of such containers of one size.
template <std::ranges::contiguous_range R>
Tensor tensor(const R& data, Options options = {}, Location location = Location::current()) {
  if constexpr (AnyNumber<std::ranges::range_value_t<R>>) {
    return from_data(data, options, location);
  } else {
    Tensors rows;
    for (const auto& row : data) rows.push_back(tensor(row, options, location));
    return stack(rows, 0, location);
  }
}

// Copies an image of four bytes a pixel to i32 [height, width, channels], keeping the first 1 to 4
// bytes of each.
Tensor from_pixels(std::span<const uint8_t> rgba, int64_t height, int64_t width, int channels = 3,
                   Location = Location::current());

Tensor zeros(const Shape& shape, Options options = {}, Location = Location::current());
Tensor ones(const Shape& shape, Options options = {}, Location = Location::current());
Tensor full(const Shape& shape, HostNumber value, Options options = {},
            Location = Location::current());
// The same for one axis.
Tensor zeros(Integer auto size, Options options = {}, Location location = Location::current()) {
  return zeros({size}, options, location);
}
Tensor ones(Integer auto size, Options options = {}, Location location = Location::current()) {
  return ones({size}, options, location);
}
Tensor full(Integer auto size, HostNumber value, Options options = {},
            Location location = Location::current()) {
  return full({size}, value, options, location);
}
Tensor zeros_like(Input x);
Tensor ones_like(Input x);
// The n by n identity.
Tensor eye(int64_t n, Options options = {}, Location = Location::current());
// start, start + step and so on, short of stop. i64 by default.
Tensor arange(Dim stop, Options options = {}, Location = Location::current());
Tensor arange(Dim start, Dim stop, Dim step = 1, Options options = {},
              Location = Location::current());
// The same if one of them is a float, in the default type. The count is NumPy's.
template <Number A, Number B, Number C = int>
  requires std::floating_point<std::common_type_t<A, B, C>>
Tensor arange(A start, B stop, C step = 1, Options options = {},
              Location location = Location::current()) {
  return internal::arange_of_floats(start, stop, step, options, location);
}
Tensor arange(std::floating_point auto stop, Options options = {},
              Location location = Location::current()) {
  return internal::arange_of_floats(0, stop, 1, options, location);
}
// Evenly spaced, with both ends included. Integers are rounded down.
Tensor linspace(double start, double stop, int64_t count, Options options = {},
                Location = Location::current());

// Draws are counter-based (Philox): one call is one fixed value, whenever and however often it is
// computed, and two calls differ.
namespace random {

// Restarts the generator in use. The process-wide one starts from seed 0.
void seed(uint64_t seed);
// The generator in use, as two i64, for a checkpoint.
Tensor state();
void restore(const Tensor& state, Location = Location::current());

// A shared handle to a stream of draws.
class Generator {
 public:
  explicit Generator(uint64_t seed);

 private:
  friend class Using;
  std::shared_ptr<internal::GeneratorState> state_;
};

// This thread draws from the generator while the guard lives.
class Using {
 public:
  [[nodiscard]] explicit Using(Generator& generator);
  Using(const Using&) = delete;
  Using& operator=(const Using&) = delete;
  ~Using();

 private:
  std::shared_ptr<internal::GeneratorState> state_;
  internal::GeneratorState* outer_;
};

// In [0, 1).
Tensor uniform(const Shape& shape, Options options = {}, Location = Location::current());
// With mean 0 and variance 1.
Tensor normal(const Shape& shape, Options options = {}, Location = Location::current());
// The same for one axis.
Tensor uniform(Integer auto size, Options options = {}, Location location = Location::current()) {
  return uniform({size}, options, location);
}
Tensor normal(Integer auto size, Options options = {}, Location location = Location::current()) {
  return normal({size}, options, location);
}
// In [0, stop). i64 by default.
Tensor integers(int64_t stop, const Shape& shape, Options options = {},
                Location = Location::current());
// 1 with probability p, else 0, in the default type.
Tensor bernoulli(double p, const Shape& shape, Options options = {},
                 Location = Location::current());
// 0 to n - 1 in random order. i64 by default.
Tensor permutation(int64_t n, Options options = {}, Location = Location::current());
// An i64 index into the last axis, drawn with the probabilities softmax(logits). A row that gives
// none, through a NaN or because all are -inf, is a ValueError at the read.
Tensor categorical(Input logits);

}  // namespace random
}  // namespace lull
