#include <algorithm>
#include <functional>
#include <map>
#include <mutex>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "graph/transaction.h"
#include "imperative/record.h"
#include "imperative/saved_state.h"

namespace lull {

using namespace internal;

struct Parameters::Store {
  Variable Find(const std::string& name) {
    const std::lock_guard lock(mutex);
    const auto found = by_name.find(name);
    return found == by_name.end() ? Variable() : in_order[found->second];
  }

  // If another thread has added one of that name, that one is returned.
  Variable Add(const Variable& variable) {
    const std::lock_guard lock(mutex);
    if (in_order.size() == in_order.capacity()) in_order.reserve(2 * in_order.size() + 1);
    const auto [entry, is_new] = by_name.try_emplace(variable.name(), in_order.size());
    if (is_new) in_order.push_back(variable);
    return in_order[entry->second];
  }

  Variables Under(const std::string& prefix) {
    const std::lock_guard lock(mutex);
    std::vector<size_t> places;
    for (auto entry = by_name.lower_bound(prefix);
         entry != by_name.end() && entry->first.starts_with(prefix); ++entry)
      places.push_back(entry->second);
    std::ranges::sort(places);
    Variables found;
    found.reserve(places.size());
    for (const size_t place : places) found.push_back(in_order[place]);
    return found;
  }

  std::mutex mutex;
  std::map<std::string, size_t> by_name;  // Places in the list below.
  Variables in_order;
};

namespace {

void RequireShape(const Variable& variable, const Shape& shape, const char* source) {
  if (variable.shape() != shape) {
    Fail<ShapeError>("the variable ", variable.name(), " has shape ", variable.shape(), ", but ",
                     source, " has shape ", shape);
  }
}

std::string Listed(std::span<const std::string> names) {
  constexpr size_t kShown = 8;
  std::string text = absl::StrJoin(names.first(std::min(kShown, names.size())), ", ");
  if (names.size() > kShown) absl::StrAppend(&text, " and ", names.size() - kShown, " more");
  return text;
}

}  // namespace

Parameters::Parameters() : store_(std::make_shared<Store>()) {}

Parameters Parameters::operator/(std::string_view name) const {
  Parameters child = *this;
  absl::StrAppend(&child.prefix_, name, ".");
  return child;
}

Variable Parameters::get(std::string_view name, const Shape& shape, const Initializer& initializer,
                         bool trainable, Location location) const {
  const std::string full_name = absl::StrCat(prefix_, name);
  Variable variable = store_->Find(full_name);
  // Outside the Call, so that an error in the user's initializer names the user's line.
  const Tensor initial = !variable.defined() && initializer ? initializer(shape) : Tensor();
  const Call call("Parameters::get", location);
  if (!variable.defined()) {
    Access::state(variable) = VariableState::Create(NodeOf(initial), trainable, full_name);
    if (ShapeOf(initial) != shape) {
      Fail<ShapeError>("the initializer of ", full_name, " gave shape ", ShapeOf(initial), " for ",
                       shape);
    }
    variable = store_->Add(variable);
  }
  RequireShape(variable, shape, "the one asked for");
  return variable;
}

Variable Parameters::at(std::string_view name, Location location) const {
  const Call call("Parameters::at", location);
  Variable variable = store_->Find(absl::StrCat(prefix_, name));
  if (!variable.defined()) Fail<ValueError>("there is no variable named ", prefix_, name);
  return variable;
}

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
  for (auto& [name, value] : state) value = stop_gradient(value);
  return state;
}

RestoreReport Parameters::restore(const NamedTensors& state, bool strict, Location location) const {
  const Call call("Parameters::restore", location);
  const LeavePending leave_pending;
  RestoreReport report;
  for (const Variable& variable : store_->Under(prefix_)) {
    std::string name = variable.name().substr(prefix_.size());
    if (!state.contains(name)) report.missing.push_back(std::move(name));
  }
  Variables variables;
  Tensors values;
  for (const auto& [name, value] : state) {
    const Variable variable = store_->Find(prefix_ + name);
    if (!variable.defined()) {
      report.unexpected.push_back(name);
      continue;
    }
    RequireShape(variable, ShapeOf(value), "its value");
    if (IsFloat(DTypeOf(value)) && !IsFloat(variable.dtype())) {
      Fail<ShapeError>("the variable ", variable.name(), " is ", variable.dtype(),
                       ", but its value is ", DTypeOf(value));
    }
    variables.push_back(variable);
    values.push_back(stop_gradient(value).to({variable.dtype(), variable.device()}));
  }
  if (strict && !(report.missing.empty() && report.unexpected.empty())) {
    Fail<ValueError>(
        "the names must match, but these are missing: [", Listed(report.missing),
        "], and these are unexpected: [", Listed(report.unexpected), "]",
        state.contains("random") ? "; restore_training_state takes a training state" : "");
  }
  // A value that fails must do so before any is assigned.
  eval(values);
  for (size_t i = 0; i < variables.size(); ++i) variables[i].assign(values[i]);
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
    state.UpdateGrad([&](Node* grad) {
      return grad == nullptr ? Handle() : Handle(NodeOf(Wrap(Handle(grad)).to(own)));
    });
  }
}

}  // namespace lull
