#include "imperative/transforms/mapped_axis.h"

#include <array>

#include "lull/runtime.h"

namespace lull::internal {

Tensor MappedAxis::ElementOf(const Tensor& x) {
  const Shape& shape = ShapeOf(x);
  return Apply(Op::kElement, {graph::Part(shape, 1, shape.rank()), DTypeOf(x)},
               {NodeOf(x), PlaceholderFor(graph::Role::kElementIndex, NodeOf(x)->device)});
}

Tensors MappedAxis::Stack(const Tensors& values) {
  if (values.empty()) return {};
  const std::vector<Node*> outputs = NodesOf(values);
  std::vector<Node*> inputs;
  inputs.reserve(placeholders_.size() + outputs.size());
  for (const Handle& node : placeholders_) inputs.push_back(node.get());
  inputs.insert(inputs.end(), outputs.begin(), outputs.end());
  const Handle node =
      graph::Record({.op = Op::kVmap,
                     .inputs = inputs,
                     .attribute = graph::VmapSpec{count_, std::ssize(placeholders_)},
                     .argument = transform_.number(),
                     .device = graph::kHost},
                    {});
  return Wrap(graph::RecordResults(node.get(), outputs, {count_}));
}

Tensor MappedAxis::Vary(const Tensor& seed) {
  return Apply(Op::kAdd,
               {NodeOf(seed), PlaceholderFor(graph::Role::kSeedOffset, NodeOf(seed)->device)});
}

Node* MappedAxis::PlaceholderFor(graph::Role role, DeviceIndex device) {
  for (const Handle& node : placeholders_) {
    if (node->attribute.As<graph::Role>() == role && node->device == device) return node.get();
  }
  const graph::Override call(graph::current_call, origin_);
  return placeholders_
      .emplace_back(graph::Record({.op = Op::kPlaceholder,
                                   .attribute = role,
                                   .argument = transform_.number(),
                                   .device = device},
                                  {{}, i64}))
      .get();
}

}  // namespace lull::internal
