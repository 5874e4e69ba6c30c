#include "imperative/optim/update.h"

#include <algorithm>
#include <exception>
#include <mutex>
#include <utility>
#include <vector>

#include "graph/flush/transaction.h"
#include "graph/nodes/collectives.h"
#include "imperative/core/record.h"
#include "imperative/ops/lookup.h"
#include "imperative/ops/sparse.h"
#include "imperative/ops/sparse_math.h"
#include "imperative/optim/across_ranks.h"
#include "kernels/job.h"
#include "lull/distributed.h"
#include "lull/gradients.h"
#include "lull/nn.h"
#include "lull/optim.h"

namespace lull::internal {
namespace {

void Write(graph::Transaction& transaction, const Variable& variable,
           const std::function<Tensor(const Tensor&)>& next) {
  transaction.Write(StateOf(variable),
                    [&](Node* current) { return Handle(NodeOf(next(Wrap(Handle(current))))); });
}

// f64 holds the square of any f32. Gradients in f64 need a factor that keeps theirs in range.
Tensor ScaleForSquares(const Tensors& grads, const OptimizerState& state) {
  Tensor peak;
  for (const Tensor& grad : grads) {
    if (!grad.defined() || DTypeOf(grad) != f64 || grad.size() == 0) continue;
    peak =
        maximum(MoveTo(max(abs(grad)), graph::modes.device), peak.defined() ? peak : ones({}, f64));
  }
  if (!peak.defined()) return peak;
  if (state.is_sharded()) peak = distributed::all_reduce(peak, distributed::Combine::max);
  return Apply(Op::kRescaling, {NodeOf(peak)});
}

void ClipJointNorm(Tensors& grads, const OptimizerState& state) {
  const auto first = std::ranges::find_if(grads, &Tensor::defined);
  if (first == grads.end()) return;
  const graph::Override on(graph::modes.device, NodeOf(*first)->device);
  const Tensor scale = ScaleForSquares(grads, state);
  const auto scaled = [&](const Tensor& x) {
    return scale.defined() ? x * MoveTo(scale, NodeOf(x)->device) : x;
  };
  Tensor squares = zeros({}, f64);
  for (const Tensor& grad : grads) {
    if (grad.defined())
      squares += MoveTo(sum(square(scaled(Cast(grad, f64)))), graph::modes.device);
  }
  // Batching may round one rank's sum otherwise, and their weights would drift apart.
  if (state.across_ranks)
    squares =
        state.is_sharded() ? distributed::all_reduce(squares) : distributed::broadcast(squares);
  const Tensor zero = Checked(zeros({}, i64), ~isfinite(squares), [](int64_t, int64_t) {
    return "a gradient is no longer finite, so max_norm cannot clip it; no variable has changed";
  });
  // The small term is PyTorch's.
  const Tensor unit = scaled(ones({}, f64)) + zero;
  const Tensor factor = minimum(state.rule.max_norm * unit / (sqrt(squares) + 1e-6 * unit), 1);
  for (Tensor& grad : grads) {
    if (grad.defined()) grad *= MoveTo(Cast(factor, DTypeOf(grad)), NodeOf(grad)->device);
  }
}

// The part of a variable and its moments that a gradient is for: all of it, or some rows.
class Touched {
 public:
  Touched() = default;
  // The elements whose flag is set, of a gradient that has them all.
  static Touched Where(Tensor flags) {
    Touched touched;
    touched.any_ = std::move(flags);
    return touched;
  }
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
    if (!rows_.defined()) return any_.defined() ? where(any_, part, whole) : part;
    return Apply(Op::kScatterAssign,
                 {NodeOf(whole), NodeOf(rows_), NodeOf(where(any_, part, Read(whole)))});
  }

 private:
  Tensor entries_, rows_, any_;
};

void RecordUpdate(const UpdateRule& rule, const OptimizerState::Slot& slot, const Variable& target,
                  const Tensor& values, const Touched& touched, graph::Transaction& transaction) {
  const double rate = rule.learning_rate * slot.group.rate_scale;
  const double decay = slot.group.weight_decay.value_or(rule.weight_decay);
  Tensors moments;
  Write(transaction, target, [&](const Tensor& current) {
    Tensor grad = touched.OfGradient(values);
    Tensor weight = Cast(touched.Read(current), DTypeOf(grad));
    moments.clear();
    for (const Variable& moment : slot.moments) moments.push_back(touched.Read(moment));
    if (decay != 0 && rule.decoupled) {
      weight *= 1 - rate * decay;
    } else if (decay != 0) {
      grad += decay * weight;
    }
    weight -= rule.change(grad, moments, rate, slot.steps + 1);
    return touched.Written(current, Cast(weight, DTypeOf(current)));
  });
  for (size_t i = 0; i < moments.size(); ++i) {
    Write(transaction, slot.moments[i],
          [&](const Tensor& current) { return touched.Written(current, moments[i]); });
  }
}

// Brings each gradient and its moments to the type and device of the arithmetic, which
// Parameters::to may have changed.
std::vector<Touched> Prepare(OptimizerState& state, Gradients& gradients) {
  Tensors& grads = gradients.values;
  std::vector<Touched> touched(grads.size());
  for (size_t i = 0; i < grads.size(); ++i) {
    if (!grads[i].defined()) continue;
    const DType lane = kernels::LaneOf(state.slots[i].variable.dtype());
    if (grads[i].storage() == Storage::row_sparse) {
      grads[i] = grads[i].to(lane);
      touched[i] = Touched(grads[i]);
    } else if (!gradients.flags.empty()) {
      touched[i] = Touched::Where(std::move(gradients.flags[i]));
    }
    grads[i] = Cast(grads[i], lane);
    const DeviceIndex device = StateOf(state.slots[i].variable).Current()->device;
    for (Variable& moment : state.slots[i].moments) {
      if (moment.dtype() == lane && StateOf(moment).Current()->device == device) continue;
      moment = Variable(MoveTo(Cast(moment, lane), device), /*trainable=*/false);
    }
  }
  return touched;
}

// Writes to the targets in the variables' stead.
void TakeStep(OptimizerState& state, const Variables& targets, Gradients gradients,
              const UpdateFlush& flush) {
  std::vector<Touched> touched = Prepare(state, gradients);
  Tensors& grads = gradients.values;
  if (state.rule.max_norm > 0) ClipJointNorm(grads, state);
  std::vector<OptimizerState::Slot*> updated;
  graph::Transaction transaction;
  for (size_t i = 0; i < grads.size(); ++i) {
    if (!grads[i].defined()) continue;
    RecordUpdate(state.rule, state.slots[i], targets[i], grads[i], touched[i], transaction);
    updated.push_back(&state.slots[i]);
  }
  // What is still held would be stored.
  grads.clear();
  touched.clear();
  Tensors vote;  // No rank commits until all have passed their checks.
  if (state.across_ranks) {
    const Tensor token = zeros({}, {i32, state.slots[0].variable.device()});
    vote = {Wrap(graph::RecordCollective(NodeOf(token), {.kind = graph::Collective::kBarrier}))};
  }
  std::shared_ptr<graph::InFlightFlush> open = flush(vote, transaction.Seal());
  transaction.Keep();
  for (OptimizerState::Slot* slot : updated) ++slot->steps;
  state.RetireGrads();
  if (open != nullptr) state.open_updates.push_back({std::move(open), std::move(updated)});
}

// Gathering in the same flush would come before its commit, and so keep the moments from being
// updated in place.
void StepShards(OptimizerState& state, Gradients grads, const UpdateFlush& flush) {
  Variables shards(state.slots.size());
  for (size_t i = 0; i < shards.size(); ++i) {
    if (grads.values[i].defined())
      shards[i] = Variable(ShardOf(state.slots[i].variable), /*trainable=*/false);
  }
  TakeStep(state, shards, std::move(grads), flush);
  Tensors values(shards.size());
  for (size_t i = 0; i < shards.size(); ++i) {
    if (shards[i].defined()) values[i] = shards[i];
  }
  values = WholesOf(state, values);
  graph::Transaction transaction;
  for (size_t i = 0; i < values.size(); ++i) {
    if (values[i].defined())
      Write(transaction, state.slots[i].variable, [&](const Tensor&) { return values[i]; });
  }
  values.clear();
  FlushWrites({}, transaction.Seal());
  transaction.Keep();
}

}  // namespace

std::shared_ptr<graph::InFlightFlush> FlushWrites(const Tensors& targets,
                                                  std::span<Node* const> writes) {
  return graph::Flush({.targets = NodesOf(targets), .transaction = writes});
}

void Update(OptimizerState& state, Tensors grads, const UpdateFlush& flush) {
  const graph::Override stay_lazy(graph::tracing.must_stay_lazy, true);
  const std::lock_guard lock(state.mutex);
  state.Settle(/*wait=*/false);
  Variables variables;
  variables.reserve(state.slots.size());
  for (const OptimizerState::Slot& slot : state.slots) variables.push_back(slot.variable);
  if (!state.across_ranks) return TakeStep(state, variables, {std::move(grads)}, flush);
  try {
    Gradients means = AveragedGradients(state, std::exchange(grads, {}));
    state.is_sharded() ? StepShards(state, std::move(means), flush)
                       : TakeStep(state, variables, std::move(means), flush);
  } catch (const std::exception& error) {
    // The other ranks must not go on to an update that this one lacks.
    kernels::AbandonJob(error.what());
    throw;
  }
}

}  // namespace lull::internal
