// A kernel with several results runs as one whose result is all their bytes.
#include <algorithm>
#include <memory>
#include <utility>
#include <vector>

#include "imperative/core/complex.h"
#include "imperative/core/promotion.h"
#include "imperative/transforms/rules.h"
#include "lull/custom.h"

namespace lull::internal {
namespace {

// Its value has no history.
Tensors RunOnce(const std::shared_ptr<const MultiKernel>& kernel, const Tensors& inputs) {
  std::vector<TensorType> given;
  for (const Tensor& input : inputs) given.push_back({ShapeOf(input), DTypeOf(input)});
  const std::vector<TensorType> types = (OutsideCall(), kernel->infer(given));
  std::vector<int64_t> starts = {0};
  for (const auto& [shape, dtype] : types) {
    graph::CheckShape(shape);
    starts.push_back(
        (Size(starts.back()) + kernels::RoundUp(Type{shape, dtype}.bytes(), 16)).code());
  }
  const auto run = [=](const KernelInputs& arrays, const KernelResult& all) {
    std::vector<KernelResult> results;
    results.reserve(types.size());
    for (const auto& [shape, dtype] : types) {
      results.push_back(
          {shape, dtype, all.bytes.subspan(starts[results.size()], Type{shape, dtype}.bytes())});
    }
    kernel->run(arrays, results);
  };
  const NoGrad no_grad;
  const Tensor all =
      custom_op({.name = kernel->name,
                 .infer = [&](const auto&) { return TensorType{{starts.back()}, u8}; },
                 .run = run})(inputs);
  Tensors results;
  for (const TensorType& type : types) {
    const auto copy = [start = starts[results.size()]](const KernelInputs& arrays,
                                                       const KernelResult& result) {
      std::ranges::copy(arrays[0].bytes.subspan(start, result.bytes.size()), result.bytes.begin());
    };
    results.push_back(custom_op(
        {.name = kernel->name, .infer = [&](const auto&) { return type; }, .run = copy})({all}));
  }
  return results;
}

// The results that have derivatives lie in one row, so that the rule is called once for all.
struct JointRule {
  Tensor Row() const {
    Tensors parts;
    for (const Tensor& value : values) {
      if (IsDifferentiable(DTypeOf(value)))
        parts.push_back(flatten(IsComplex(DTypeOf(value)) ? AsPairs(value) : value));
    }
    return parts.empty() ? Tensor() : concat(parts);
  }

  // In the values' types. `others` gives those that are not in the row.
  Tensors Cut(const Tensor& row, const auto& others) const {
    Tensors parts;
    int64_t at = 0;
    for (const Tensor& value : values) {
      if (!IsDifferentiable(DTypeOf(value))) {
        parts.push_back(others(value));
        continue;
      }
      const Type type = graph::AsPairs(NodeOf(value)->type);
      const Tensor run = SliceAxis(row, 0, std::exchange(at, at + type.size()), type.size());
      const Tensor part = Reshape(Cast(run, type.dtype), type.shape);
      parts.push_back(IsComplex(DTypeOf(value)) ? FromPairs(part) : part);
    }
    return parts;
  }

  Tensors Results() const {
    const graph::Override call(graph::current_call, origin);
    const Tensor row = Row();
    if (!row.defined()) return values;
    const Tensor ruled =
        WithRule(row, inputs, kernel->gradient ? graph::Rule(*this) : graph::Rule());
    return NodeOf(ruled)->tracked ? Cut(ruled, std::identity()) : values;
  }

  Tensors operator()(const Tensor& dy) const {
    return kernel->gradient(inputs, Results(),
                            Cut(dy, [](const Tensor& x) { return zeros_like(x); }));
  }

  std::shared_ptr<const MultiKernel> kernel;
  Tensors inputs, values;
  graph::Origin origin;
};

}  // namespace

std::function<Tensors(const Tensors&)> custom_op_of_many(MultiKernel kernel, Location location) {
  if (const Call call("custom_op", location); !kernel.run || !kernel.infer)
    Fail<ValueError>("a kernel with several results needs `infer` and `run`");
  const char* const name = InternName(kernel.name);
  return
      [=, kernel = std::make_shared<const MultiKernel>(std::move(kernel))](const Tensors& inputs) {
        const Call call(name, location);
        for (const Tensor& input : inputs) KnownShape(input);
        return JointRule{kernel, inputs, RunOnce(kernel, inputs), graph::current_call}.Results();
      };
}

}  // namespace lull::internal
