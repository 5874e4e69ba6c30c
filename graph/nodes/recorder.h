// Appending nodes to this thread's current graph.
#pragma once

#include <cstdint>
#include <optional>
#include <span>

#include "graph/nodes/node.h"
#include "graph/program/op.h"

namespace lull::graph {

enum class Tracking : uint8_t {
  kInherited,  // If it is a float with a tracked input, outside NoGrad.
  kNever,
  kAlways,
};

struct Recipe {
  Op op;
  std::span<Node* const> inputs;
  Attribute attribute = {};
  uint64_t argument = 0;
  Tracking tracking = Tracking::kInherited;
  Detail* detail = nullptr;  // Moved from.
  // By default that of its inputs, which must then agree.
  std::optional<DeviceIndex> device;
  int64_t least_depth = 0;
};

// The node's type is stated, or comes from the op's rule.
Handle Record(const Recipe& recipe, const Type& type);
Handle Record(const Recipe& recipe);
// Takes half the time of Record, for the commonest nodes: elementwise ops with an input's type.
Handle RecordLike(Op op, Node* x);
Handle RecordLike(Op op, Node* a, Node* b, const Type& type);
// A host number for an op that is about to be recorded.
Handle RecordScalar(DType dtype, uint64_t bits);
// A sparse or quantized tensor with that dense value. Only a read of the node itself stores that.
Handle RecordSparse(Node* dense, SparseDetail parts);
Handle RecordQuantized(Node* dense, QuantizedDetail parts);
// A copy on another device.
Handle RecordTransfer(Node* source, DeviceIndex device);
// A node that has its value already, on the host.
Handle RecordStored(const Type& type, kernels::Buffer value);
// A node whose value the first flush that needs it fetches.
Handle RecordFetched(const Type& type, FetchDetail fetch);
// Such a new node, or its copy if the default device is a GPU.
Handle OnDefaultDevice(Handle node);
// Throws the ShapeError of an op that takes no such type.
[[noreturn]] void FailForComplex(DType dtype);
// Uninitialized memory for such a node. Throws MemoryError.
kernels::Buffer Allocate(const Type& type);

}  // namespace lull::graph
