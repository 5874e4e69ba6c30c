// How an optimizer's tensors pass between the ranks of a job. A shard is a rank's equal part of a
// tensor's elements, in one axis, after zeros have filled them up.
#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "graph/flush/flush.h"
#include "imperative/core/record.h"
#include "imperative/optim/optimizer_state.h"
#include "lull/nn.h"
#include "lull/optim.h"
#include "lull/tensor.h"

namespace lull::internal {

// Reads elements of type T on the host, and leaves all else that is pending for a later flush.
template <class T>
std::vector<T> ReadAlone(const Tensor& x) {
  graph::Flush({.targets = std::array{NodeOf(x)}, .take_along = false});
  graph::ThrowIfFailed(NodeOf(x));
  const auto* first = reinterpret_cast<const T*>(NodeOf(x)->value.data());
  return {first, first + x.size()};
}

struct Gradients {
  Tensors values;
  // None, or for each value: where it has entries, if it stands for a row-sparse gradient.
  Tensors flags;
};

// For each variable, the mean of the ranks' gradients, or this rank's shard of that. It is
// undefined if all of theirs are.
Gradients AveragedGradients(const OptimizerState& state, const Tensors& grads);

Tensor ShardOf(const Tensor& whole);
// For each variable, the whole of a tensor in its shape. An undefined shard gives none.
Tensors WholesOf(const OptimizerState& state, const Tensors& shards);

}  // namespace lull::internal
