// Functions that take a function and return another. They nest in any order. Each use of the result
// calls the function once, and records without computing, as any op does.
#pragma once

#include <functional>
#include <utility>

#include "lull/tensor.h"

namespace lull {

using Function = std::function<Tensor(const Tensor&)>;
using MultiFunction = std::function<Tensors(const Tensors&)>;

// These track their own arguments, which must be floats, under NoGrad too. Where the result does
// not depend on one, the derivative is zero.
// The gradient of the sum of the function's result.
Function grad(Function function, Location = Location::current());
std::function<std::pair<Tensor, Tensor>(const Tensor&)> value_and_grad(
    Function function, Location = Location::current());
// Its shape is the result's and then x's. It takes one pass, in the mode that suits their sizes.
Function jacobian(Function function, Location = Location::current());
Function hessian(Function function, Location = Location::current());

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
MultiFunction vmap(MultiFunction function, Location = Location::current());

// The same function, but a gradient computes what lies between its inputs and its results again
// rather than keeping it, with the same random draws.
Function checkpoint(Function function, Location = Location::current());
MultiFunction checkpoint(MultiFunction function, Location = Location::current());

// Compares the function's derivatives up to that order with finite differences, and throws
// GradientError if they differ. f64 inputs make it far more sensitive than f32.
void check_gradients(const MultiFunction& function, const Tensors& at, int order = 1,
                     Location = Location::current());

}  // namespace lull
