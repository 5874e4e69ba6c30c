#include "imperative/optim/across_ranks.h"

#include <array>
#include <functional>
#include <string>
#include <vector>

#include "imperative/core/record.h"
#include "imperative/ops/sparse.h"
#include "kernels/job.h"
#include "lull/distributed.h"
#include "lull/nn.h"
#include "lull/optim.h"

namespace lull::internal {
namespace {

using distributed::world_size;

// A row for each rank's shard.
Tensor AsShards(const Tensor& whole) {
  const int64_t size = whole.size(), width = kernels::DivideRoundingUp(size, world_size());
  const int64_t filling = width * world_size() - size;
  return Reshape(filling == 0 ? whole : pad(flatten(whole), {{0, filling}}), {world_size(), width});
}

// Joins matrices side by side into buckets, from the last to the first as a backward pass makes
// them, passes each bucket through a collective, and cuts the results apart again.
Tensors InBuckets(const Tensors& matrices, int64_t bucket_bytes,
                  const std::function<Tensor(const Tensor&)>& collective) {
  Tensors results(matrices.size()), parts;
  std::vector<size_t> members;
  int64_t bytes = 0;
  const auto send = [&] {
    if (parts.empty()) return;
    const Tensor result = collective(parts.size() == 1 ? parts[0] : concat(parts, 1));
    for (int64_t start = 0; const size_t i : std::exchange(members, {})) {
      const int64_t width = ShapeOf(matrices[i])[1];
      results[i] = SliceAxis(result, 1, std::exchange(start, start + width), width);
    }
    parts.clear();
    bytes = 0;
  };
  for (size_t i = matrices.size(); i-- > 0;) {
    if (!matrices[i].defined()) continue;
    const Node* const node = NodeOf(matrices[i]);
    const bool fits = parts.empty() || (DTypeOf(parts[0]) == node->type.dtype &&
                                        NodeOf(parts[0])->device == node->device &&
                                        bytes + node->type.bytes() <= bucket_bytes);
    if (!fits) send();
    parts.push_back(matrices[i]);
    members.push_back(i);
    bytes += node->type.bytes();
  }
  send();
  return results;
}

enum Reach : uint8_t { kNothing, kSomeRows, kAllRows };

// The most that any rank's gradient has of each variable. Throws if the ranks' updates differ,
// since their weights then would.
std::vector<Reach> ReachOfAnyRank(const OptimizerState& state, const Tensors& grads) {
  constexpr std::array kTerms = {"optimizer, or other options or variables", "learning rate",
                                 "count of steps"};
  std::vector<double> own = {static_cast<double>(state.fingerprint), state.rule.learning_rate, 0};
  for (size_t i = 0; i < grads.size(); ++i) {
    own[2] += static_cast<double>(state.slots[i].steps);
    own.push_back(!grads[i].defined()                         ? kNothing
                  : grads[i].storage() == Storage::row_sparse ? kSomeRows
                                                              : kAllRows);
  }
  const std::vector<double> all =
      ReadAlone<double>(distributed::all_gather(from_data(own, {own.size()}, Device::cpu())));
  std::vector<Reach> reached(grads.size());
  for (size_t at = 0; at < all.size(); ++at) {
    const size_t column = at % own.size();
    if (column >= kTerms.size()) {
      Reach& most = reached[column - kTerms.size()];
      most = std::max(most, static_cast<Reach>(static_cast<int>(all[at])));
    } else if (all[at] != all[column]) {
      const std::string problem = graph::Text("rank ", at / own.size(), " updates with another ",
                                              kTerms[column], " than rank 0");
      kernels::EndJob(problem);
      Fail<CommunicationError>(problem);
    }
  }
  return reached;
}

// For each gradient that is row-sparse on all ranks, the elements in the rows that any of them has.
Tensors RowsOfAnyRank(const OptimizerState& state, const Tensors& grads,
                      std::span<const Reach> reached) {
  Tensors counts(grads.size());
  for (size_t i = 0; i < grads.size(); ++i) {
    if (reached[i] != kSomeRows) continue;
    const Variable& variable = state.slots[i].variable;
    const graph::Override on(graph::modes.device, StateOf(variable).Current()->device);
    const Shape rows = {variable.shape()[0]};
    Tensor own = zeros(rows, f32);
    if (grads[i].defined()) {
      const SparseParts parts = PartsOf(grads[i]);
      own = AddToZeros(rows, parts.indices, FirstRows(ones({parts.capacity()}, f32), parts.count));
    }
    counts[i] = expand_dims(own, 0);
  }
  Tensors flags = InBuckets(counts, state.across_ranks.value().bucket_bytes,
                            [](const Tensor& bucket) { return distributed::all_reduce(bucket); });
  for (size_t i = 0; i < flags.size(); ++i) {
    if (!flags[i].defined()) continue;
    const Shape& shape = state.slots[i].variable.shape();
    flags[i] =
        Reshape(flags[i] > 0, graph::WithSize(graph::ToShape(Dims(shape.rank(), 1)), 0, shape[0]));
    if (state.is_sharded()) flags[i] = ShardOf(broadcast_to(flags[i], shape));
  }
  return flags;
}

}  // namespace

Gradients AveragedGradients(const OptimizerState& state, const Tensors& grads) {
  const auto [shards, bucket_bytes] = state.across_ranks.value();
  const std::vector<Reach> reached = ReachOfAnyRank(state, grads);
  Tensors matrices(grads.size());
  for (size_t i = 0; i < grads.size(); ++i) {
    if (reached[i] == kNothing) continue;
    const Variable& variable = state.slots[i].variable;
    const DType lane = kernels::LaneOf(variable.dtype());
    const Tensor own = grads[i].defined() ? Cast(grads[i], lane)
                                          : zeros(variable.shape(), {lane, variable.device()});
    matrices[i] = shards ? AsShards(own) : Reshape(own, {1, own.size()});
  }
  Tensors means = InBuckets(matrices, bucket_bytes, [shards = shards](const Tensor& bucket) {
    return shards ? distributed::reduce_scatter(bucket) : distributed::all_reduce(bucket);
  });
  for (size_t i = 0; i < means.size(); ++i) {
    if (means[i].defined())
      means[i] = (shards ? flatten(means[i]) : Reshape(means[i], state.slots[i].variable.shape())) /
                 world_size();
  }
  return {std::move(means), RowsOfAnyRank(state, grads, reached)};
}

Tensor ShardOf(const Tensor& whole) { return flatten(distributed::shard(AsShards(whole))); }

Tensors WholesOf(const OptimizerState& state, const Tensors& shards) {
  Tensors rows = shards;
  for (Tensor& row : rows) {
    if (row.defined()) row = expand_dims(row, 0);
  }
  Tensors wholes = InBuckets(rows, state.across_ranks.value().bucket_bytes,
                             [](const Tensor& bucket) { return distributed::all_gather(bucket); });
  for (size_t i = 0; i < wholes.size(); ++i) {
    const Variable& variable = state.slots[i].variable;
    if (wholes[i].defined())
      wholes[i] = Reshape(SliceAxis(flatten(wholes[i]), 0, 0, variable.size()), variable.shape());
  }
  return wholes;
}

}  // namespace lull::internal
