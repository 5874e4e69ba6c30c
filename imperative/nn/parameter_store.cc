#include "imperative/nn/parameter_store.h"

#include <algorithm>
#include <atomic>

#include "absl/strings/str_cat.h"
#include "lull/attention.h"
#include "lull/nn.h"

namespace lull::internal {
namespace {

constinit std::atomic<int64_t> statement = 0;
constinit std::atomic<int64_t> repeated_statement = 0;

}  // namespace

void begin_statement(int64_t number, int64_t repeated) {
  statement = number;
  repeated_statement = repeated;
}

Variable ParameterStore::Find(const std::string& name) {
  const std::lock_guard lock(mutex_);
  const auto found = by_name_.find(name);
  return found == by_name_.end() ? Variable() : in_order_[found->second.place];
}

Variables ParameterStore::Under(const std::string& prefix) {
  const std::lock_guard lock(mutex_);
  std::vector<size_t> places;
  for (auto entry = by_name_.lower_bound(prefix);
       entry != by_name_.end() && entry->first.starts_with(prefix); ++entry)
    places.push_back(entry->second.place);
  std::ranges::sort(places);
  Variables found;
  found.reserve(places.size());
  for (const size_t place : places) found.push_back(in_order_[place]);
  return found;
}

Variable ParameterStore::Get(const std::string& name, const Shape& shape,
                             const Initializer& initializer, bool trainable, bool for_layer,
                             Location location) {
  const bool replaces = for_layer && IsRedefined(name);
  Variable variable = replaces ? Variable() : Find(name);
  // Outside the Call, so that an error in the user's initializer names the user's line.
  const Tensor initial = !variable.defined() && initializer ? initializer(shape) : Tensor();
  const Call call("Parameters::get", location);
  if (!variable.defined()) {
    Access::state(variable) =
        VariableState::Create(NodeOf(initial), trainable, name, weak_from_this());
    if (ShapeOf(initial) != shape) {
      Fail<ShapeError>("the initializer of ", name, " gave shape ", ShapeOf(initial), " for ",
                       shape);
    }
    variable = Add(variable, replaces);
  }
  if (variable.shape() != shape) {
    Fail<ShapeError>("the variable ", name, " has shape ", variable.shape(),
                     ", but the one asked for has shape ", shape,
                     for_layer ? "; give each layer a name of its own" : "");
  }
  if (for_layer) Take(name);
  return variable;
}

bool ParameterStore::IsRedefined(const std::string& name) {
  const std::lock_guard lock(mutex_);
  const auto found = by_name_.find(name);
  return repeated_statement != 0 && found != by_name_.end() &&
         found->second.taken_in == repeated_statement.load();
}

void ParameterStore::Take(const std::string& name) {
  const std::lock_guard lock(mutex_);
  if (std::optional<int64_t>& taken_in = by_name_.at(name).taken_in; !taken_in) {
    taken_in = statement;
    return;
  }
  Fail<ValueError>(
      "the variable ", name,
      " belongs to another layer. Give each layer a name of its own, as in parameters / "
      "\"second\"; to share weights, copy the layer");
}

Variable ParameterStore::Add(const Variable& variable, bool replaces) {
  const std::lock_guard lock(mutex_);
  if (in_order_.size() == in_order_.capacity()) in_order_.reserve(2 * in_order_.size() + 1);
  const auto [entry, is_new] = by_name_.try_emplace(variable.name(), in_order_.size());
  if (is_new) in_order_.push_back(variable);
  if (replaces) {
    in_order_[entry->second.place] = variable;
    entry->second.taken_in.reset();
  }
  return in_order_[entry->second.place];
}

Variable LayerVariable(const Parameters& parameters, std::string_view name, const Shape& shape,
                       const Initializer& initializer, bool trainable) {
  return Access::store(parameters)
      .Get(absl::StrCat(Access::prefix(parameters), name), shape, initializer, trainable,
           /*for_layer=*/true, Location());
}

}  // namespace lull::internal
