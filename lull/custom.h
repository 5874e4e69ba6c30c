// Gradients and kernels of your own.
#pragma once

#include <cstddef>
#include <functional>
#include <span>
#include <string>
#include <type_traits>
#include <vector>

#include "lull/tensor.h"
#include "lull/types.h"

namespace lull {

struct Custom {
  Tensor value;
  // From the value's gradient to one for each argument, in its shape. An undefined one is zero. It
  // may use the arguments, and anything computed from them, but it may not read dy.
  std::function<Tensors(const Tensor& dy)> gradient;
};
// The function's value, with its rule in place of the usual derivative, in both modes and under
// vmap. The function may use no tracked tensor other than its arguments. The rule is called at each
// request for a derivative that passes through it.
std::function<Tensor(const Tensors&)> custom_gradient(
    std::function<Custom(const Tensors&)> function, Location = Location::current());

struct TensorType {
  Shape shape;
  DType dtype = f32;
};

namespace internal {
void check_elements(DType dtype, HostType host);
}  // namespace internal

// A kernel's input or result: row-major elements on the host, for as long as the kernel runs.
template <class Byte>
struct HostArray {
  Shape shape;
  DType dtype;
  std::span<Byte> bytes;

  // Throws ShapeError unless T is its type.
  template <AnyNumber T>
  auto as() const {
    internal::check_elements(dtype, internal::host_type<T>);
    using Element = std::conditional_t<std::is_const_v<Byte>, const T, T>;
    return std::span(reinterpret_cast<Element*>(bytes.data()), bytes.size() / sizeof(T));
  }
};
using KernelInputs = std::vector<HostArray<const std::byte>>;
using KernelResult = HostArray<std::byte>;

struct Kernel {
  std::string name = "kernel";  // For errors and profiles.
  // The result's shape and type, at the call. By default, those of the first input.
  std::function<TensorType(const std::vector<TensorType>& inputs)> infer;
  // Writes every element of the result. It runs on any thread, perhaps on several at once, and
  // under vmap once for each element. If it throws, reads of the result throw ValueError.
  std::function<void(const KernelInputs& inputs, const KernelResult& result)> run;
  // As Custom::gradient. Without it, a derivative that passes through the op throws.
  std::function<Tensors(const Tensors& inputs, const Tensor& result, const Tensor& dy)> gradient;
};
// An op that runs the kernel, lazily and as a part of a plan like any other. The inputs of one on a
// GPU are copied to the host, and its result back.
std::function<Tensor(const Tensors&)> custom_op(Kernel kernel, Location = Location::current());

// The same with several results.
struct MultiKernel {
  std::string name = "kernel";
  std::function<std::vector<TensorType>(const std::vector<TensorType>& inputs)> infer;
  std::function<void(const KernelInputs& inputs, const std::vector<KernelResult>& results)> run;
  // It gets a gradient for each result, with zeros for those that are not used.
  std::function<Tensors(const Tensors& inputs, const Tensors& results, const Tensors& dys)>
      gradient;
};
namespace internal {
std::function<Tensors(const Tensors&)> custom_op_of_many(MultiKernel kernel, Location location);
}  // namespace internal
// Name the type, as in custom_op(MultiKernel{...}).
std::function<Tensors(const Tensors&)> custom_op(std::same_as<MultiKernel> auto kernel,
                                                 Location location = Location::current()) {
  return internal::custom_op_of_many(std::move(kernel), location);
}

}  // namespace lull
