// A vmap that is being recorded. Its body is ordinary nodes that depend on a placeholder for the
// element's index.
#pragma once

#include <cstdint>
#include <vector>

#include "graph/nodes/trace.h"
#include "imperative/core/record.h"
#include "imperative/ops/random.h"

namespace lull::internal {

class MappedAxis {
 public:
  explicit MappedAxis(int64_t count) : count_(count) {
    if (count > graph::VmapSpec::kMaxCount) Fail<ShapeError>("it cannot map ", count, " elements");
  }

  // Its first axis has the count.
  Tensor ElementOf(const Tensor& x);
  // Each of them for all elements, along a new first axis.
  Tensors Stack(const Tensors& values);

 private:
  Node* PlaceholderFor(graph::Role role, DeviceIndex device);
  Tensor Vary(const Tensor& seed);

  graph::Transform transform_;
  graph::Override<uint64_t> in_body_{graph::tracing.body, transform_.number()};
  SeedVariation seeds_{[this](const Tensor& seed) { return Vary(seed); }};
  const graph::Origin origin_ = graph::current_call;
  const int64_t count_;
  std::vector<Handle> placeholders_;
};

}  // namespace lull::internal
