#include <algorithm>
#include <mutex>
#include <utility>
#include <vector>

#include "graph/flush.h"
#include "graph/transaction.h"
#include "imperative/derivative_request.h"
#include "imperative/lookup.h"
#include "imperative/optim/optimizer_state.h"
#include "imperative/record.h"
#include "imperative/sparse.h"
#include "kernels/hash_map.h"

namespace lull {
namespace internal {

void CheckOption(const char* name, double value, double limit) {
  if (!(value >= 0 && value < limit)) {
    Fail<ValueError>(name, " must lie in [0, ", limit, "), but is ", value);
  }
}

void OptimizerState::Settle(bool wait) {
  if (open_updates.empty()) return;
  if (wait) graph::CloseOpenFlushes();
  graph::CloseAnsweredFlushes();
  for (; !open_updates.empty(); open_updates.pop_front()) {
    const std::optional<bool> dropped = graph::WasDropped(*open_updates.front().flush);
    if (!dropped) return;
    if (!*dropped) continue;
    graph::CloseOpenFlushes();
    for (Slot* slot : open_updates.front().slots) --slot->steps;
  }
}

}  // namespace internal

namespace optim {

using namespace internal;

namespace {

using Slot = OptimizerState::Slot;

void Write(graph::Transaction& transaction, const Variable& variable,
           const std::function<Tensor(const Tensor&)>& next) {
  transaction.Write(StateOf(variable),
                    [&](Node* current) { return Handle(NodeOf(next(Wrap(Handle(current))))); });
}

void ClipJointNorm(Tensors& grads, double max_norm) {
  const auto first = std::ranges::find_if(grads, &Tensor::defined);
  if (first == grads.end()) return;
  const graph::Override on(graph::modes.device, NodeOf(*first)->device);
  Tensor squares = zeros({}, f32);
  for (const Tensor& grad : grads) {
    if (grad.defined()) squares += MoveTo(sum(square(grad)), graph::modes.device);
  }
  // The small term is PyTorch's.
  const Tensor factor = minimum(max_norm / (sqrt(squares) + 1e-6), 1);
  for (Tensor& grad : grads) {
    if (grad.defined()) grad *= MoveTo(Cast(factor, DTypeOf(grad)), NodeOf(grad)->device);
  }
}

// The part of a variable and its moments that a gradient is for: all of it, or some rows.
class Touched {
 public:
  Touched() = default;
  // Leaves the values of those rows in its place, each once, and then zeros.
  explicit Touched(Tensor& row_sparse) {
    const graph::Override on(graph::modes.device, NodeOf(row_sparse)->device);
    const SparseParts parts = Coalesced(PartsOf(row_sparse), ShapeOf(row_sparse)[0]);
    // The spare entries repeat the first, and so write the same.
    entries_ = FirstRows(IotaAlong({parts.capacity()}, 0, i64), parts.count);
    rows_ = TakeChecked(parts.indices, entries_, 0);
    any_ = parts.count > 0;
    row_sparse = parts.values;
  }

  Tensor OfGradient(const Tensor& values) const {
    return rows_.defined() ? TakeChecked(values, entries_, 0) : values;
  }
  Tensor Read(const Tensor& whole) const {
    return rows_.defined() ? TakeChecked(whole, rows_, 0) : whole;
  }
  Tensor Written(const Tensor& whole, const Tensor& part) const {
    if (!rows_.defined()) return part;
    return Apply(Op::kScatterAssign,
                 {NodeOf(whole), NodeOf(rows_), NodeOf(where(any_, part, Read(whole)))});
  }

 private:
  Tensor entries_, rows_, any_;
};

void RecordUpdate(const UpdateRule& rule, const Slot& slot, const Tensor& values,
                  const Touched& touched, graph::Transaction& transaction) {
  Tensors moments;
  Write(transaction, slot.variable, [&](const Tensor& current) {
    Tensor grad = touched.OfGradient(values);
    Tensor weight = Cast(touched.Read(current), DTypeOf(grad));
    moments.clear();
    for (const Variable& moment : slot.moments) moments.push_back(touched.Read(moment));
    if (rule.weight_decay != 0 && rule.decoupled) {
      weight *= 1 - rule.learning_rate * rule.weight_decay;
    } else if (rule.weight_decay != 0) {
      grad += rule.weight_decay * weight;
    }
    weight -= rule.change(grad, moments, rule.learning_rate, slot.steps + 1);
    return touched.Written(current, Cast(weight, DTypeOf(current)));
  });
  for (size_t i = 0; i < moments.size(); ++i) {
    Write(transaction, slot.moments[i],
          [&](const Tensor& current) { return touched.Written(current, moments[i]); });
  }
}

// Records the update for each defined gradient, and has `flush` compute the writes.
void Update(
    OptimizerState& state, Tensors grads,
    const std::function<std::shared_ptr<graph::OpenFlush>(std::span<Node* const> writes)>& flush) {
  const graph::Override stay_lazy(graph::modes.must_stay_lazy, true);
  const std::lock_guard lock(state.mutex);
  state.Settle(/*wait=*/false);
  std::vector<Slot*> updated;
  std::vector<Touched> touched(grads.size());
  for (size_t i = 0; i < grads.size(); ++i) {
    if (!grads[i].defined()) continue;
    const DType lane = kernels::LaneOf(state.slots[i].variable.dtype());
    if (grads[i].storage() == Storage::row_sparse) {
      grads[i] = grads[i].to(lane);
      touched[i] = Touched(grads[i]);
    }
    grads[i] = Cast(grads[i], lane);
    // Parameters::to may have changed the variable's type or device.
    const DeviceIndex device = StateOf(state.slots[i].variable).Current()->device;
    for (Variable& moment : state.slots[i].moments) {
      if (moment.dtype() == lane && StateOf(moment).Current()->device == device) continue;
      moment = Variable(MoveTo(Cast(moment, lane), device), /*trainable=*/false);
    }
  }
  if (state.rule.max_norm > 0) ClipJointNorm(grads, state.rule.max_norm);
  graph::Transaction transaction;
  for (size_t i = 0; i < grads.size(); ++i) {
    if (!grads[i].defined()) continue;
    RecordUpdate(state.rule, state.slots[i], grads[i], touched[i], transaction);
    updated.push_back(&state.slots[i]);
  }
  // What is still held would be stored.
  grads.clear();
  touched.clear();
  std::shared_ptr<graph::OpenFlush> open = flush(transaction.Seal());
  transaction.Keep();
  for (Slot* slot : updated) ++slot->steps;
  if (open != nullptr) state.open_updates.push_back({std::move(open), std::move(updated)});
}

std::string NameOf(const Variable& variable, size_t position) {
  return variable.name().empty() ? graph::Text("variable ", position) : variable.name();
}

}  // namespace

Optimizer::Optimizer(Variables variables, UpdateRule rule, Location location)
    : state_(std::make_shared<OptimizerState>()) {
  const Call call("Optimizer", location);
  CheckOption("learning_rate", rule.learning_rate);
  CheckOption("weight_decay", rule.weight_decay);
  CheckOption("max_norm", rule.max_norm);
  if (variables.empty()) Fail<ValueError>("it needs at least one variable");
  HashSet<const VariableState*> seen;
  for (Variable& variable : variables) {
    const auto& [shape, dtype] = StateOf(variable).type();
    const std::string name = NameOf(variable, seen.size());
    if (!IsFloat(dtype)) Fail<ShapeError>(name, " must be a float, but is ", dtype);
    if (!seen.insert(&StateOf(variable)).second) Fail<ValueError>(name, " is listed twice");
    Slot& slot = state_->slots.emplace_back(std::move(variable));
    for (size_t i = 0; i < rule.moments.size(); ++i) {
      slot.moments.emplace_back(zeros(shape, {kernels::LaneOf(dtype), slot.variable.device()}),
                                /*trainable=*/false);
    }
  }
  state_->rule = std::move(rule);
}

Optimizer::~Optimizer() = default;

void Optimizer::minimize(Input loss, MinimizeOptions options) {
  const Call call("minimize", loss);
  const NoGrad no_grad;
  DerivativeRequest request({&loss.tensor(), 1}, {}, graph::Seek::kVariables);
  std::vector<std::span<Node* const>> groups;
  for (const Slot& slot : state_->slots) {
    const VariableState& variable = StateOf(slot.variable);
    const auto versions =
        variable.trainable() ? request.VersionsOf(variable) : std::span<Node* const>();
    if (std::ranges::any_of(versions,
                            [&](const Node* read) { return variable.WrittenHereSince(read); })) {
      Fail<GradientError>(NameOf(slot.variable, groups.size()),
                          " was written after the loss read it; compute the loss again");
    }
    groups.push_back(versions);
  }
  if (std::ranges::all_of(groups, &std::span<Node* const>::empty)) {
    FailUnreached("the loss depends on none of the optimizer's variables");
  }
  Update(*state_, request.Gradients(groups), [&](std::span<Node* const> writes) {
    return request.Run({}, !options.keep_history, writes);
  });
}

void Optimizer::step(Location location) {
  const Call call("Optimizer::step", location);
  Tensors grads;
  for (const Slot& slot : state_->slots) {
    grads.push_back(slot.variable.trainable() ? slot.variable.grad() : Tensor());
  }
  apply(grads);
}

void Optimizer::zero_grad() {
  for (Slot& slot : state_->slots) slot.variable.clear_grad();
}

void Optimizer::apply(const Tensors& grads, Location location) {
  const Call call("Optimizer::apply", location);
  const NoGrad no_grad;
  const std::vector<Slot>& slots = state_->slots;
  if (grads.size() != slots.size()) {
    Fail<ValueError>("there are ", slots.size(), " variables, but ", grads.size(), " gradients");
  }
  for (size_t i = 0; i < grads.size(); ++i) {
    const Variable& variable = slots[i].variable;
    if (grads[i].defined() && ShapeOf(grads[i]) != variable.shape()) {
      Fail<ShapeError>(NameOf(variable, i), " has shape ", variable.shape(),
                       ", but its gradient has shape ", ShapeOf(grads[i]));
    }
  }
  Update(*state_, grads,
         [](std::span<Node* const> writes) { return graph::Flush({.transaction = writes}); });
}

double Optimizer::learning_rate() const {
  const std::lock_guard lock(state_->mutex);
  return state_->rule.learning_rate;
}

void Optimizer::set_learning_rate(double rate, Location location) {
  const Call call("set_learning_rate", location);
  CheckOption("the rate", rate);
  const std::lock_guard lock(state_->mutex);
  state_->rule.learning_rate = rate;
}

}  // namespace optim
}  // namespace lull
