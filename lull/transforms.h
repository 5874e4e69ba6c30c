// Functions that take a function and return another. They nest in any order. Each use of the result
// calls the function once, and records without computing, as any op does.
#pragma once

#include <array>
#include <cstddef>
#include <functional>
#include <type_traits>
#include <utility>
#include <vector>

#include "lull/tensor.h"

namespace lull {

using Function = std::function<Tensor(const Tensor&)>;
using MultiFunction = std::function<Tensors(const Tensors&)>;

namespace internal {

template <size_t>
using Argument = const Tensor&;

// How many tensors a function takes, or 0 if it takes them as a list. A generic lambda is tried
// with one first.
template <class F, size_t... kIndices>
consteval size_t arity_of(std::index_sequence<kIndices...>) {
  constexpr size_t count = sizeof...(kIndices);
  if constexpr (std::is_invocable_r_v<Tensor, F&, Argument<kIndices>...>) {
    return count;
  } else if constexpr (count < 8) {
    return arity_of<F>(std::make_index_sequence<count + 1>());
  }
  return 0;
}
template <class F>
inline constexpr size_t arity = arity_of<F>(std::index_sequence<0>());

using ListFunction = std::function<Tensor(const Tensors&)>;
MultiFunction grad_of_list(ListFunction function, Location location);
MultiFunction jacobian_of_list(ListFunction function, Location location);
std::function<std::vector<Tensors>(const Tensors&)> hessian_of_list(ListFunction function,
                                                                    Location location);
MultiFunction vmap_of_list(MultiFunction function, Location location);
MultiFunction checkpoint_of_list(MultiFunction function, Location location);

// Applies a transform of functions of lists to one that may take its tensors one by one.
template <class F, class Transform, size_t... kIndices>
auto spread(F function, Transform transform, Location location, std::index_sequence<kIndices...>) {
  if constexpr (sizeof...(kIndices) == 0) {
    return transform(std::move(function), location);
  } else {
    const auto of_list =
        transform([=](const Tensors& xs) mutable { return function(xs[kIndices]...); }, location);
    return [=](Argument<kIndices>... xs) {
      auto results = of_list({xs...});
      if constexpr (std::same_as<decltype(results), Tensor>) {
        return results;
      } else {
        return std::array{std::move(results[kIndices])...};
      }
    };
  }
}
template <class F, class Transform>
auto spread(F function, Transform transform, Location location) {
  return spread(std::move(function), transform, location, std::make_index_sequence<arity<F>>());
}
// The same for a transform that keeps the number of results.
template <class F, class Transform>
auto spread_any(F function, Transform transform, Location location) {
  if constexpr (arity<F> == 0) {
    return transform(std::move(function), location);
  } else {
    const auto of_one = [=](const ListFunction& inner, Location where) {
      return [all = transform([=](const Tensors& xs) { return Tensors{inner(xs)}; }, where)](
                 const Tensors& xs) -> Tensor { return all(xs)[0]; };
    };
    return spread(std::move(function), of_one, location);
  }
}

}  // namespace internal

// A function of 2 to 8 tensors that gives one, or a function of Tensors.
template <class F>
concept OfSeveral = internal::arity<F> > 1 ||
                    (internal::arity<F> == 0 && std::is_invocable_v<F&, const Tensors&>);

// These track their own arguments, which must be floats, under NoGrad too. Where the result does
// not depend on one, the derivative is zero.
// The gradient of the sum of the function's result.
Function grad(Function function, Location = Location::current());
std::function<std::pair<Tensor, Tensor>(const Tensor&)> value_and_grad(
    Function function, Location = Location::current());
// Its shape is the result's and then x's. It takes one pass, in the mode that suits their sizes.
Function jacobian(Function function, Location = Location::current());
Function hessian(Function function, Location = Location::current());
// With several arguments, there is a result for each: auto [da, db] = grad(f)(a, b). They come as
// Tensors if the function takes Tensors. A hessian's block [i][j] has the axes of i and then of j.
auto grad(OfSeveral auto function, Location location = Location::current()) {
  return internal::spread(std::move(function), internal::grad_of_list, location);
}
auto jacobian(OfSeveral auto function, Location location = Location::current()) {
  return internal::spread(std::move(function), internal::jacobian_of_list, location);
}
auto hessian(OfSeveral auto function, Location location = Location::current()) {
  return internal::spread(std::move(function), internal::hessian_of_list, location);
}

// The function's results, and how fast they move if each primal moves along its tangent. A tangent
// broadcasts to its primal, after `extra_axes` leading axes that hold separate directions. A primal
// with an undefined tangent stands still, and may be of any type.
std::pair<Tensors, Tensors> jvp(const MultiFunction& function, const Tensors& primals,
                                const Tensors& tangents, int extra_axes = 0,
                                Location = Location::current());
// The function's results, and the gradients for the primals, given a cotangent for each result. An
// undefined one is zero. Extra axes are as for jvp.
std::pair<Tensors, Tensors> vjp(const MultiFunction& function, const Tensors& primals,
                                const Tensors& cotangents, int extra_axes = 0,
                                Location = Location::current());

// Applies the function to each element along axis 0 of its inputs, and stacks the results, with no
// loop. Captured tensors are shared, and each element gets its own random draws. The function may
// not write a variable, or read a value that depends on an element.
Function vmap(Function function, Location = Location::current());
auto vmap(OfSeveral auto function, Location location = Location::current()) {
  return internal::spread_any(std::move(function), internal::vmap_of_list, location);
}

// The same function, but a gradient computes what lies between its inputs and its results again
// rather than keeping it, with the same random draws.
Function checkpoint(Function function, Location = Location::current());
auto checkpoint(OfSeveral auto function, Location location = Location::current()) {
  return internal::spread_any(std::move(function), internal::checkpoint_of_list, location);
}

// Compares the function's derivatives up to that order with finite differences, and throws
// GradientError if they differ. f64 inputs make it far more sensitive than f32.
void check_gradients(const MultiFunction& function, const Tensors& at, int order = 1,
                     Location = Location::current());

}  // namespace lull
