// custom_gradient, and ops that run a host function: custom_op and debug.
#include "lull/custom.h"

#include <algorithm>
#include <array>
#include <bit>
#include <exception>
#include <iostream>
#include <memory>
#include <mutex>
#include <string>
#include <utility>
#include <vector>

#include "graph/flush/end_of_trace.h"
#include "imperative/core/host_data.h"
#include "imperative/core/record.h"
#include "imperative/transforms/derivative_request.h"
#include "imperative/transforms/rules.h"
#include "kernels/memory/hash_map.h"
#include "lull/gradients.h"
#include "lull/interop.h"
#include "lull/runtime.h"
#include "lull/subgraph.h"

namespace lull {

using namespace internal;

namespace {

int64_t BytesOf(const TensorType& type) { return Type{type.shape, type.dtype}.bytes(); }

// One call of a user's kernel.
class HostCall {
 public:
  HostCall(std::shared_ptr<const Kernel> kernel, std::vector<TensorType> inputs, TensorType result)
      : kernel_(std::move(kernel)), inputs_(std::move(inputs)), result_(std::move(result)) {}

  const kernels::HostFunction* function() const { return &function_; }
  std::string error() const {
    const std::lock_guard lock(mutex_);
    return error_;
  }

 private:
  void RunKernel(std::span<const std::byte* const> starts, std::span<std::byte> out) const {
    const graph::Override modes(graph::modes, {});
    const graph::Override tracing(graph::tracing, {.in_kernel = true});
    const graph::Override call_modes(graph::call_modes, {});
    const OutsideCall outside;
    KernelInputs inputs;
    for (const TensorType& input : inputs_) {
      inputs.push_back({input.shape, input.dtype, {starts[inputs.size()], size_t(BytesOf(input))}});
    }
    kernel_->run(inputs, {result_.shape, result_.dtype, out});
  }

  bool Run(std::span<const std::byte* const> starts, std::span<std::byte> out) {
    std::string error = "its kernel threw an exception";
    try {
      RunKernel(starts, out);
      return true;
    } catch (const std::exception& exception) {
      error = std::string("its kernel threw: ") + exception.what();
    } catch (...) {  // NOLINT(bugprone-empty-catch): it has no text.
    }
    const std::lock_guard lock(mutex_);
    error_ = std::move(error);
    return false;
  }

  const std::shared_ptr<const Kernel> kernel_;
  const std::vector<TensorType> inputs_;
  const TensorType result_;
  const kernels::HostFunction function_ = std::bind_front(&HostCall::Run, this);
  mutable std::mutex mutex_;
  std::string error_;
};

// Its result has no history.
Tensor RecordCall(const std::shared_ptr<const Kernel>& kernel, const Tensors& inputs) {
  const DeviceIndex device = inputs.empty() ? graph::modes.device : NodeOf(inputs[0])->device;
  std::vector<TensorType> types;
  Tensors operands;
  for (const Tensor& input : inputs) {
    types.push_back({ShapeOf(input), DTypeOf(input)});
    operands.push_back(MoveTo(stop_gradient(input), device));
  }
  if (!kernel->infer && inputs.empty()) Fail<ValueError>("a kernel with no input needs `infer`");
  const TensorType result = kernel->infer ? (OutsideCall(), kernel->infer(types)) : types[0];
  graph::CheckShape(result.shape);

  // It may die under one of our locks, and what the kernel has captured may call lull.
  const auto call = graph::DeletedOutsideCalls(new HostCall(kernel, std::move(types), result));
  graph::Detail detail =
      graph::CheckDetail{graph::ScopePath(), [call](int64_t, int64_t) { return call->error(); }};
  return Wrap(graph::Record({.op = Op::kHostCall,
                             .inputs = NodesOf(operands),
                             .argument = std::bit_cast<uint64_t>(call->function()),
                             .detail = &detail,
                             .device = device},
                            {result.shape, result.dtype}));
}

Tensor Logged(const Tensor& x, const std::string& label) {
  const auto log = [label](const KernelInputs& inputs, const KernelResult& result) {
    const auto& [shape, dtype, bytes] = inputs[0];
    std::ranges::copy(bytes, result.bytes.begin());
    const Tensor value = borrow(bytes.data(), shape, dtype, {});
    std::cerr << graph::Text(label, ": ", dtype, " ", shape, shape.rank() > 1 ? "\n" : " ", value,
                             "\n");
  };
  return RecordCall(std::make_shared<Kernel>(Kernel{.run = log}), {x});
}

}  // namespace

const char* internal::InternName(const std::string& name) {
  static std::mutex& mutex = *new std::mutex;
  static auto& names = *new HashSet<std::string>;
  const std::lock_guard lock(mutex);
  return names.insert(name).first->c_str();
}

std::function<Tensor(const Tensors&)> custom_gradient(
    std::function<Custom(const Tensors&)> function, Location location) {
  if (const Call call("custom_gradient", location); !function)
    Fail<ValueError>("the function is empty");
  return [=, function = std::move(function)](const Tensors& given) {
    const Call call("custom_gradient", location);
    const graph::Transform transform;
    Tensors arguments = given;
    for (Tensor& argument : arguments) {
      if (NodeOf(argument)->tracked && !graph::modes.no_grad)
        argument = LeafOf(transform, argument);
    }
    Custom custom = (OutsideCall(), function(arguments));
    if (!custom.value.defined()) Fail<ValueError>("the function's value is undefined");
    if (!graph::modes.no_grad &&
        transform.UsesOuterHistory(std::array{NodeOf(custom.value)}, NodesOf(arguments))) {
      Fail<GradientError>(
          "the function uses a trainable variable or a tracked tensor that is not one of its "
          "arguments, and the rule would miss it. Pass it in, or use stop_gradient");
    }
    Tensor result = WithRule(custom.value, arguments, std::move(custom.gradient));
    graph::SettleDerivatives(transform, std::array{NodeOf(result)});
    return result;
  };
}

std::function<Tensor(const Tensors&)> custom_op(Kernel kernel, Location location) {
  if (const Call call("custom_op", location); !kernel.run)
    Fail<ValueError>("the kernel has no `run`");
  const char* const name = InternName(kernel.name);
  return [=, kernel = std::make_shared<const Kernel>(std::move(kernel))](const Tensors& inputs) {
    const Call call(name, location);
    const Tensor value = RecordCall(kernel, inputs);
    if (!kernel->gradient) return WithRule(value, inputs, {});
    // The result that the rule gets has the same rule, for derivatives of higher order.
    struct Recursive {
      std::shared_ptr<const Kernel> kernel;
      Tensors inputs;
      Tensor value;
      graph::Origin origin;

      Tensors operator()(const Tensor& dy) const {
        const Tensor result =
            (graph::Override(graph::current_call, origin), WithRule(value, inputs, *this));
        return kernel->gradient(inputs, result, dy);
      }
    };
    return WithRule(value, inputs, Recursive{kernel, inputs, value, graph::current_call});
  };
}

Tensor debug(Input x, std::string_view label) {
  const Call call("debug", x);
  const auto rule = [text = std::string(label) + ", gradient",
                     location = x.location()](const Tensor& dy) {
    const Call inner("debug", location, dy);
    return Tensors{
        WithRule(Logged(dy, text), {dy}, [](const Tensor& again) { return Tensors{again}; })};
  };
  return WithRule(Logged(x.tensor(), std::string(label)), {x.tensor()}, rule);
}

void internal::check_elements(DType dtype, HostType host) {
  if (!IsStoredAs(dtype, host)) Fail<ShapeError>("the array is ", dtype, ", not ", NameOf(host));
}

}  // namespace lull
