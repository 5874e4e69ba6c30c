// This thread's current graph, and appending nodes to it.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "graph/node.h"
#include "graph/op.h"

namespace lull::graph {

struct KernelTime;

// What guards set for this thread.
struct ThreadModes {
  bool no_grad = false;
  DType default_dtype = f32;
  // Recording computes nothing, even under `eager` or past `pending_limit`.
  bool must_stay_lazy = false;
  std::vector<KernelTime>* profile = nullptr;
};
inline constinit thread_local ThreadModes modes;

// Sets a mode until it is destroyed.
template <class T>
class Override {
 public:
  Override(T& mode, T value) : mode_(mode), outer_(std::exchange(mode, value)) {}
  Override(const Override&) = delete;
  Override& operator=(const Override&) = delete;
  ~Override() { mode_ = outer_; }

 private:
  T& mode_;
  T outer_;
};

enum class Tracking : uint8_t {
  kInherited,  // If it is a float with a tracked input, outside NoGrad.
  kNever,
  kAlways,
};

struct Recipe {
  Op op;
  std::span<Node* const> inputs;
  int64_t attribute = 0;
  uint64_t argument = 0;
  Tracking tracking = Tracking::kInherited;
  Detail* detail = nullptr;  // Moved from.
};

// Appends a node, whose type is stated or comes from the op's rule.
Handle Record(const Recipe& recipe, const Type& type);
Handle Record(const Recipe& recipe);
// A host number for an op that is about to be recorded.
Handle RecordScalar(DType dtype, uint64_t bits);
// A node that has its value already.
Handle RecordStored(const Type& type, kernels::Buffer value);
// Uninitialized memory for such a node. Throws MemoryError.
kernels::Buffer Allocate(const Type& type);

// Child graphs. Closing one closes those that are still open inside it.
uint64_t OpenGraph(std::string_view name, bool is_step);
void CloseGraph(uint64_t id) noexcept;
uint64_t CurrentStep();
// "outer/inner", or empty at the root.
std::string ScopePath();

// Has this thread's next flush compute the node too, if it is still held then.
void TakeAlong(Node* node);
// Those nodes, which are then forgotten.
std::vector<Edge> ClaimTakenAlong();

}  // namespace lull::graph
