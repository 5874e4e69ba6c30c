#include "imperative/mapped_axis.h"

#include <array>

namespace lull::internal {

Tensor MappedAxis::ElementOf(const Tensor& x) {
  const Shape& shape = ShapeOf(x);
  return Apply(Op::kElement, {graph::Part(shape, 1, shape.rank()), DTypeOf(x)},
               {NodeOf(x), IndexOn(NodeOf(x)->device)});
}

Tensors MappedAxis::Stack(const Tensors& values) {
  if (values.empty()) return {};
  const std::vector<Node*> outputs = NodesOf(values);
  std::vector<Node*> inputs;
  inputs.reserve(indices_.size() + outputs.size());
  for (const Handle& index : indices_) inputs.push_back(index.get());
  inputs.insert(inputs.end(), outputs.begin(), outputs.end());
  const Handle node = graph::Record({.op = Op::kVmap,
                                     .inputs = inputs,
                                     .attribute = graph::PackVmap(count_, indices_.size()),
                                     .argument = transform_.number(),
                                     .device = graph::kHost},
                                    {});
  return Wrap(graph::RecordResults(node.get(), outputs, {count_}));
}

// The batching rule of a draw takes the first element's seed, which is the original.
Tensor MappedAxis::Vary(const Tensor& seed) {
  return Apply(Op::kAdd, {NodeOf(seed), IndexOn(NodeOf(seed)->device)});
}

Node* MappedAxis::IndexOn(DeviceIndex device) {
  for (const Handle& index : indices_) {
    if (index->device == device) return index.get();
  }
  const graph::Override call(graph::current_call, origin_);
  return indices_
      .emplace_back(graph::Record(
          {.op = Op::kPlaceholder, .argument = transform_.number(), .device = device}, {{}, i64}))
      .get();
}

}  // namespace lull::internal
