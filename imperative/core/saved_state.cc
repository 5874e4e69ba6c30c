#include "imperative/core/saved_state.h"

#include "graph/flush/flush.h"
#include "imperative/core/names.h"
#include "imperative/core/promotion.h"

namespace lull::internal {

const Tensor& EntryOf(const NamedTensors& state, const std::string& key, const Shape& shape) {
  const auto found = state.find(key);
  if (found == state.end())
    Fail<ValueError>("the state has no entry '", key, "'", NearestNames(key, state));
  if (ShapeOf(found->second) != shape) {
    Fail<ShapeError>("the entry '", key, "' must have shape ", shape, ", but has shape ",
                     ShapeOf(found->second));
  }
  return found->second;
}

int64_t VersionOf(const NamedTensors& state) {
  const auto version = EntryOf(state, "version", {}).item<double>();
  for (int64_t known = 1; known <= kStateVersion; ++known) {
    if (version == static_cast<double>(known)) return known;
  }
  Fail<ValueError>("the state has version ", version,
                   ", but this lull reads only from version 1 to version ", kStateVersion);
}

NamedTensors Under(const NamedTensors& state, const std::string& prefix) {
  NamedTensors part;
  for (auto entry = state.lower_bound(prefix);
       entry != state.end() && entry->first.starts_with(prefix); ++entry)
    part[entry->first.substr(prefix.size())] = entry->second;
  return part;
}

Tensor RestoredValue(const Variable& variable, const std::string& name, const Tensor& value) {
  // PyTorch once saved a scalar with one axis.
  const bool is_old_scalar = variable.shape().rank() == 0 && ShapeOf(value) == Shape{1};
  if (variable.shape() != ShapeOf(value) && !is_old_scalar) {
    Fail<ShapeError>("the variable ", name, " has shape ", variable.shape(),
                     ", but its value has shape ", ShapeOf(value));
  }
  if (IsDifferentiable(DTypeOf(value)) && KindOf(DTypeOf(value)) > KindOf(variable.dtype())) {
    Fail<ShapeError>("the variable ", name, " is ", variable.dtype(), ", but its value is ",
                     DTypeOf(value));
  }
  if (IsInteger(DTypeOf(value)) && IsInteger(variable.dtype()) &&
      DTypeOf(value) != variable.dtype()) {
    const Call call("restore", value);
    eval(Checked(value, Cast(value, variable.dtype()) != value, [name](int64_t number, int64_t) {
      return graph::Text("the value ", number, " does not fit in the variable ", name);
    }));
  }
  const Tensor converted =
      Reshape(Detach(value), variable.shape()).to({variable.dtype(), variable.device()});
  if (quantization_of(value))
    return variable.trainable() ? to_storage(converted, Storage::dense) : converted;
  const std::optional<QuantizeOptions> quantization = quantization_of(variable);
  return quantization ? quantize(converted, *quantization) : converted;
}

void AssignNow(Variables variables, const Tensors& values) {
  for (size_t i = 0; i < variables.size(); ++i) variables[i].assign(values[i]);
  Tensors versions(variables.begin(), variables.end());
  std::erase_if(versions, [](const Tensor& x) { return QuantizedOf(NodeOf(x)) != nullptr; });
  graph::Flush({.targets = NodesOf(versions), .take_along = false});
}

}  // namespace lull::internal
