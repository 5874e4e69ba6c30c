// An optimizer's state as named tensors.

#include <set>

#include "absl/strings/escaping.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "imperative/core/saved_state.h"
#include "imperative/optim/across_ranks.h"
#include "imperative/optim/optimizer_state.h"
#include "lull/gradients.h"
#include "lull/nn.h"
#include "lull/optim.h"

namespace lull {

std::vector<std::string> internal::KeyPrefixes(const OptimizerState& state) {
  std::set<std::string> names;
  for (const OptimizerState::Slot& slot : state.slots) names.insert(slot.variable.name());
  const bool named = names.size() == state.slots.size() && !names.contains("");
  std::vector<std::string> prefixes;
  prefixes.reserve(state.slots.size());
  for (const OptimizerState::Slot& slot : state.slots) {
    prefixes.push_back((named ? slot.variable.name() : std::to_string(prefixes.size())) + ".");
  }
  return prefixes;
}

namespace optim {

using namespace internal;

namespace {

using Slot = OptimizerState::Slot;

// Takes entries out of a state, so that those that are left over show.
class Entries {
 public:
  explicit Entries(NamedTensors state) : left_(std::move(state)) {}

  const NamedTensors& left() const { return left_; }

  Tensor Take(const std::string& key, const Shape& shape) {
    Tensor value = EntryOf(left_, key, shape);
    left_.erase(key);
    return value;
  }

  Tensor Take(const std::string& key, const Shape& shape, DType dtype) {
    Tensor value = Take(key, shape);
    // A variance that has been rounded to zero would make the next step enormous.
    const DType given = DTypeOf(value);
    if (given != dtype && (given == f16 || given == bf16 || IsFloat(given) != IsFloat(dtype))) {
      Fail<ShapeError>("the entry '", key, "' must be ", dtype, ", but is ", given,
                       IsFloat(dtype) ? "; save an optimizer's state without float_type" : "");
    }
    return value;
  }

 private:
  NamedTensors left_;
};

// Those in which its group differs from the optimizer.
std::map<std::string, double> GroupOptionsOf(const Slot& slot) {
  std::map<std::string, double> options;
  if (slot.group.rate_scale != 1) options["rate_scale"] = slot.group.rate_scale;
  if (slot.group.weight_decay) options["weight_decay"] = *slot.group.weight_decay;
  return options;
}

// Takes the kind and the options, and says how they differ from the rule's.
std::vector<std::string> TakeOptions(Entries& entries, const OptimizerState& state) {
  const UpdateRule& rule = state.rule;
  std::vector<std::string> differences;
  const auto letters =
      entries.Take("kind", {entries.left().at("kind").size()}, u8).to_vector<uint8_t>();
  if (const std::string kind(letters.begin(), letters.end()); kind != rule.kind)
    differences.push_back("its kind is " + absl::CHexEscape(kind) + ", not " + rule.kind);
  const auto compare = [&](const std::string& name, double own, double unless_saved) {
    const Tensor saved = entries.left().contains(name) ? entries.Take(name, {}, f64) : Tensor();
    const double value = saved.defined() ? saved.item() : unless_saved;
    if (value != (saved.defined() && DTypeOf(saved) == f32 ? static_cast<float>(own) : own))
      differences.push_back(absl::StrFormat("its %s is %.15g, not %.15g", name, value, own));
  };
  for (const auto& [name, own] : OptionsOf(rule)) compare(name, own, own);
  for (size_t i = 0; const std::string& prefix : KeyPrefixes(state)) {
    const GroupOptions& group = state.slots[i++].group;
    compare(prefix + "rate_scale", group.rate_scale, 1);
    compare(prefix + "weight_decay", group.weight_decay.value_or(rule.weight_decay),
            rule.weight_decay);
  }
  return differences;
}

struct SavedSlot {
  int64_t steps;
  Tensors moments;
  Tensor grad;
  bool accumulated = false;
};

SavedSlot TakeSlot(Entries& entries, const std::string& prefix, const Variable& variable,
                   const OptimizerState& state) {
  const std::string step_key = prefix + "step";
  SavedSlot saved{entries.Take(step_key, {}, i64).item<int64_t>()};
  CheckOption(step_key.c_str(), static_cast<double>(saved.steps), 0x1p62);
  const auto take = [&](const std::string& key, DType dtype) {
    return entries.Take(key, variable.shape(), dtype).to({dtype, variable.device()});
  };
  for (const std::string& name : state.rule.moments) {
    const Tensor whole = stop_gradient(take(prefix + name, kernels::LaneOf(variable.dtype())));
    saved.moments.push_back(state.is_sharded() ? ShardOf(whole) : whole);
  }
  for (const std::string_view name : kGradKeys) {
    const std::string key = prefix + std::string(name);
    if (!entries.left().contains(key)) continue;
    // A 16-bit variable's accumulated gradient is wider.
    const bool is_wide = DTypeOf(entries.left().at(key)) != variable.dtype();
    const Tensor grad = take(key, is_wide ? kernels::LaneOf(variable.dtype()) : variable.dtype());
    saved.grad = keep(saved.grad.defined() ? saved.grad + grad : grad);
    saved.accumulated = name == kGradKeys[1];
  }
  return saved;
}

void Adopt(const SavedSlot& saved, Slot& slot) {
  Variables moments;
  for (const Tensor& moment : saved.moments) moments.emplace_back(moment, /*trainable=*/false);
  slot.moments = std::move(moments);
  slot.steps = saved.steps;
  StateOf(slot.variable).UpdateGrad([&](Node*, VariableState::GradStatus& status) {
    status = {status.number + 1, saved.accumulated};
    return Handle(Access::node(saved.grad));
  });
}

}  // namespace

NamedTensors Optimizer::state() const {
  const Call call("Optimizer::state", Location());
  const std::lock_guard lock(state_->mutex);
  state_->Settle(/*wait=*/true);
  const graph::Override on_host(graph::modes.device, graph::kHost);
  const UpdateRule& rule = state_->rule;
  NamedTensors state = {{"version", tensor(kStateVersion, i64)},
                        {"kind", from_data(std::vector<uint8_t>(rule.kind.begin(), rule.kind.end()),
                                           {rule.kind.size()})},
                        {"learning_rate", tensor(rule.learning_rate, f64)}};
  for (const auto& [name, value] : OptionsOf(rule)) state[name] = tensor(value, f64);
  const std::vector<std::string> prefixes = KeyPrefixes(*state_);
  for (size_t i = 0; i < prefixes.size(); ++i) {
    const Slot& slot = state_->slots[i];
    state[prefixes[i] + "step"] = tensor(slot.steps, i64);
    for (const auto& [name, value] : GroupOptionsOf(slot))
      state[prefixes[i] + name] = tensor(value, f64);
    for (size_t j = 0; j < slot.moments.size(); ++j)
      state[prefixes[i] + rule.moments[j]] = slot.moments[j];
    const VariableState::GradStatus status = StateOf(slot.variable).grad_status();
    if (const Tensor grad = slot.UnappliedGrad(); grad.defined() && !status.stale)
      state[prefixes[i] + std::string(kGradKeys[status.accumulated ? 1 : 0])] = grad;
  }
  for (size_t j = 0; state_->is_sharded() && j < rule.moments.size(); ++j) {
    Tensors shards;
    for (const Slot& slot : state_->slots) shards.push_back(slot.moments[j]);
    const Tensors wholes = WholesOf(*state_, shards);
    for (size_t i = 0; i < prefixes.size(); ++i) state[prefixes[i] + rule.moments[j]] = wholes[i];
  }
  return state;
}

void Optimizer::restore(const NamedTensors& state, RestoreOptions options, Location location) {
  const Call call("Optimizer::restore", location);
  const LeavePending leave_pending;
  const NoGrad no_grad;
  const std::lock_guard lock(state_->mutex);
  state_->Settle(/*wait=*/true);
  Entries entries(state);
  // Version 1 has no kind, options or gradients.
  const auto differences =
      VersionOf(state) > 1 ? TakeOptions(entries, *state_) : std::vector<std::string>();
  if (!differences.empty() && !options.allow_other_options) {
    const std::vector<std::string>& moments = state_->rule.moments;
    const std::string first = moments.empty() ? "version" : KeyPrefixes(*state_)[0] + moments[0];
    Fail<ValueError>("the state is another optimizer's: ", absl::StrJoin(differences, ", and "),
                     state.contains(first)
                         ? ". If that is meant, set RestoreOptions::allow_other_options"
                         : ". It lacks '" + first + "'");
  }
  entries.Take("version", {});
  const double rate = entries.Take("learning_rate", {}, f64).item();
  CheckOption("learning_rate", rate);

  std::vector<SavedSlot> saved;
  Tensors values;
  for (const std::string& prefix : KeyPrefixes(*state_)) {
    saved.push_back(TakeSlot(entries, prefix, state_->slots[saved.size()].variable, *state_));
    std::ranges::copy(saved.back().moments, std::back_inserter(values));
    if (saved.back().grad.defined()) values.push_back(saved.back().grad);
  }
  if (!entries.left().empty())
    Fail<ValueError>("this optimizer has no use for the entry '", entries.left().begin()->first,
                     "'");
  eval(values);  // One that fails must do so before any is taken.
  state_->rule.learning_rate = rate;
  for (size_t i = 0; i < saved.size(); ++i) Adopt(saved[i], state_->slots[i]);
}

}  // namespace optim
}  // namespace lull
