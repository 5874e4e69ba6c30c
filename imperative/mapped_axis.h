// A vmap that is being recorded. Its body is ordinary nodes that depend on a placeholder for the
// element's index.
#pragma once

#include <cstdint>
#include <vector>

#include "graph/trace.h"
#include "imperative/record.h"

namespace lull::internal {

class MappedAxis {
 public:
  explicit MappedAxis(int64_t count) : count_(count) {}

  // Its first axis has the count.
  Tensor ElementOf(const Tensor& x);
  // Each of them for all elements, along a new first axis.
  Tensors Stack(const Tensors& values);

  // A seed that depends on each open axis, so that each element draws its own numbers.
  static Tensor Vary(Tensor seed);

 private:
  Node* IndexOn(DeviceIndex device);

  static inline constinit thread_local MappedAxis* innermost_ = nullptr;

  graph::Transform transform_;
  graph::Override<bool> in_body_{graph::modes.in_body, true};
  MappedAxis* const outer_ = innermost_;
  graph::Override<MappedAxis*> open_{innermost_, this};
  const graph::Origin origin_ = graph::current_call;
  const int64_t count_;
  std::vector<Handle> indices_;
};

}  // namespace lull::internal
