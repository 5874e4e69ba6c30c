#include "absl/strings/str_cat.h"
#include "graph/flush/transaction.h"
#include "imperative/core/names.h"
#include "imperative/core/saved_state.h"
#include "imperative/nn/parameter_store.h"
#include "imperative/ops/quantized.h"
#include "lull/attention.h"
#include "lull/nn.h"
#include "lull/runtime.h"

namespace lull {

using namespace internal;

Parameters::Parameters() : store_(std::make_shared<ParameterStore>()) {}

Parameters Parameters::operator/(std::string_view name) const {
  Parameters child = *this;
  absl::StrAppend(&child.prefix_, name, ".");
  return child;
}

Variable Parameters::get(std::string_view name, const Shape& shape, const Initializer& initializer,
                         bool trainable, Location location) const {
  return store_->Get(absl::StrCat(prefix_, name), shape, initializer, trainable,
                     /*for_layer=*/false, location);
}

Variable Parameters::at(std::string_view name, Location location) const {
  const Call call("Parameters::at", location);
  Variable variable = store_->Find(absl::StrCat(prefix_, name));
  if (!variable.defined())
    Fail<ValueError>("there is no variable named ", prefix_, name, NearestNames(name, state()));
  return variable;
}

Variables Parameters::variables() const { return store_->Under(prefix_); }

Variables Parameters::trainable() const {
  Variables variables = store_->Under(prefix_);
  std::erase_if(variables, [](const Variable& variable) { return !variable.trainable(); });
  return variables;
}

NamedTensors Parameters::state() const {
  const Variables variables = store_->Under(prefix_);
  NamedTensors state;
  {
    const auto between_updates = graph::Transaction::Exclude();
    for (const Variable& variable : variables)
      state[variable.name().substr(prefix_.size())] = variable;
  }
  for (auto& [name, value] : state) value = Detach(value);
  return state;
}

NamedTensors Parameters::trainable_state() const {
  NamedTensors values = state();
  std::erase_if(values, [&](const auto& entry) { return !at(entry.first).trainable(); });
  return values;
}

Variables Parameters::freeze() const {
  Variables variables = trainable();
  for (Variable& variable : variables) variable.set_trainable(false);
  return variables;
}

Variables Parameters::unfreeze() const {
  Variables frozen = variables();
  std::erase_if(frozen, [](const Variable& variable) {
    return variable.trainable() || !IsFloat(variable.dtype()) || quantization_of(variable);
  });
  for (Variable& variable : frozen) variable.set_trainable(true);
  return frozen;
}

RestoreReport Parameters::restore(const NamedTensors& state, RestoreNames names,
                                  Location location) const {
  const Call call("Parameters::restore", location);
  const LeavePending leave_pending;
  RestoreReport report;
  for (const Variable& variable : store_->Under(prefix_)) {
    std::string name = variable.name().substr(prefix_.size());
    const bool is_optional =
        name == "num_batches_tracked" || name.ends_with(".num_batches_tracked");
    if (!state.contains(name) && !is_optional) report.missing.push_back(std::move(name));
  }
  Variables variables;
  Tensors values;
  for (const auto& [name, value] : state) {
    const Variable variable = store_->Find(prefix_ + name);
    if (!variable.defined()) {
      report.unexpected.push_back(name);
      continue;
    }
    variables.push_back(variable);
    values.push_back(RestoredValue(variable, variable.name(), value));
  }
  const std::vector<std::string> none;
  const auto& missing = names.allow_missing ? none : report.missing;
  const auto& unexpected = names.allow_unexpected ? none : report.unexpected;
  if (!missing.empty() || !unexpected.empty()) {
    Fail<ValueError>(
        "the names must match, but these are missing: [", Listed(missing),
        "], and these are unexpected: [", Listed(unexpected), "]",
        state.contains("random") ? "; restore_training_state takes a training state" : "");
  }
  // A value that fails must do so before any is assigned.
  eval(values);
  AssignNow(variables, values);
  return report;
}

void Parameters::to(Options options, Location location) const {
  const Call call("Parameters::to", location);
  if (options.dtype && !IsFloat(*options.dtype)) {
    Fail<ShapeError>("the type must be a float, but is ", *options.dtype);
  }
  if (options.device) IndexOf(*options.device);
  const NoGrad no_grad;
  for (const Variable& variable : store_->Under(prefix_)) {
    Options own = options;
    if (!IsFloat(variable.dtype())) own.dtype.reset();
    const Tensor before = variable;
    const Tensor after = before.to(own);
    if (NodeOf(after) == NodeOf(before)) continue;
    VariableState& state = StateOf(variable);
    state.Replace(NodeOf(after));
    state.UpdateGrad([&](Node* grad, auto&) {
      return grad == nullptr ? Handle() : Handle(NodeOf(Wrap(Handle(grad)).to(own)));
    });
  }
}

// One at a time, so that the memory of each serves the next.
void quantize(const Parameters& parameters, QuantizeOptions options, Location location) {
  const Call call("quantize", location);
  QuantizationFor({{1, 1}, f32}, options);  // Even if there is nothing to quantize.
  const LeavePending leave_pending;
  for (Variable& variable : parameters.variables()) {
    if (!IsFloat(variable.dtype()) || variable.shape().rank() < 2) continue;
    const int group = QuantizationFor(StateOf(variable).type(), options).group;
    if (quantization_of(variable) == QuantizeOptions{options.bits, group, options.activations})
      continue;
    const Tensor packed = quantize(variable, options);
    variable.assign(packed);
    variable.clear_grad();
  }
}

}  // namespace lull
