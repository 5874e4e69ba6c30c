// The live form of a graph: pooled, reference-counted nodes.
//
// Threads. Recording takes no lock. What a node is made with never changes. `value` and `failure`
// are final once `evaluated` is set. Everything else, `inputs` included, belongs to GraphMutex(),
// which is held to walk or change nodes, and never while a kernel runs.
#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <cstdint>
#include <exception>
#include <functional>
#include <memory>
#include <mutex>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "graph/base/call.h"
#include "graph/nodes/biased_refcount.h"
#include "graph/nodes/counted.h"
#include "graph/program/op.h"
#include "graph/program/program.h"
#include "kernels/memory/buffer.h"
#include "lull/tensor.h"

namespace lull::internal {
struct SparseTerms;
}

namespace lull::graph {

using Node = internal::Node;

// A reference by a Tensor or a Variable, and one by another node or by the runtime.
inline constexpr uint64_t kHandle = uint64_t{1} << 32;
inline constexpr uint64_t kEdge = 1;

inline void Retain(Node* node, uint64_t kind);
inline void Release(Node* node, uint64_t kind) noexcept;

// Owns one reference of the given kind.
template <uint64_t kKind>
class Reference {
 public:
  Reference() = default;
  explicit Reference(Node* node) : node_(node) {
    if (node_ != nullptr) Retain(node_, kKind);
  }
  static Reference Adopt(Node* node) {
    Reference reference;
    reference.node_ = node;
    return reference;
  }
  Reference(const Reference& other) : Reference(other.node_) {}
  Reference(Reference&& other) noexcept : node_(other.Detach()) {}
  Reference& operator=(Reference other) noexcept {
    std::swap(node_, other.node_);
    return *this;
  }
  ~Reference() {
    if (node_ != nullptr) Release(node_, kKind);
  }

  explicit operator bool() const { return node_ != nullptr; }
  Node* get() const { return node_; }
  Node* operator->() const { return node_; }
  Node* Detach() { return std::exchange(node_, nullptr); }

 private:
  Node* node_ = nullptr;
};
using Handle = Reference<kHandle>;
using Edge = Reference<kEdge>;

// What a few ops carry besides.
struct CheckDetail {  // For an op that can fail.
  std::string scope_path;
  std::function<std::string(int64_t bad_value, int64_t size)> describe;
  mutable bool thrown = false;  // Kept here, since a check that is not stored can fail again.
};
struct ThreadGraphs;
struct VersionDetail {
  std::weak_ptr<internal::VariableState> variable;
  uint64_t number;
  // While its Transaction lasts, the only thread that may compute it. Needs GraphMutex().
  mutable const ThreadGraphs* owner;
};
struct DerivativeDetail {
  int64_t floor;  // History no deeper than this cannot lead to a target.
};
// From the cotangent of a kCustom's value to those of its arguments. An undefined one is zero.
using Rule = std::function<Tensors(const Tensor& cotangent)>;
struct CustomDetail {
  std::shared_ptr<const Rule> rule;
  std::vector<Edge> branches;  // The indices of those that it is in.
};
class WeakNode;
// A run of a loop computes all its results that are held, or each would run it again.
struct LoopDetail {
  std::shared_ptr<const std::vector<WeakNode>> results;
};
// The tangent of a kIdentity that forward mode starts from.
struct DualDetail {
  std::shared_ptr<const Handle> tangent;
  int extra_axes;
};
struct BodyDetail {
  std::shared_ptr<const Program> body;
  std::vector<uint64_t> arguments;
};
// The values and indices have a capacity, which is structure, and the count of them in use is data.
struct SparseDetail {
  Storage storage;
  Handle values, indices, offsets, count;              // Only CSR has offsets.
  std::shared_ptr<const internal::SparseTerms> terms;  // If it is a sum.
};
// The parts lie as kernels/ir/quantized.h says.
struct QuantizedDetail {
  Handle numbers, scales;
  Quantization quantization;
  uint64_t version = 0;  // Such a node is itself a variable's version, and this is its number.
};
// Marks a kTake of a variable's rows that asks for a row-sparse gradient.
struct LookupDetail {
  bool in_body;  // Whether it is inside a vmap, a loop, a branch or a Subgraph.
};
// Marks an f32 that holds only these host numbers. A view of it has them too.
struct NumbersDetail {
  struct Entry {
    float rounded;
    double exact;
    auto operator<=>(const Entry&) const = default;
  };
  std::vector<Entry> entries;
};
// A kInput whose value is still in a file. It may throw FileError or MemoryError.
struct FetchDetail {
  std::function<kernels::Buffer()> fetch;
};
using Detail = std::variant<CheckDetail, VersionDetail, DerivativeDetail, CustomDetail, LoopDetail,
                            DualDetail, BodyDetail, SparseDetail, QuantizedDetail, LookupDetail,
                            NumbersDetail, FetchDetail, WideAttribute>;

// An error found while running, shared by the values that depend on it.
struct Failure {
  std::exception_ptr error;
  Counted<Detail> check = Counted<Detail>::Make(CheckDetail{});

  std::atomic_ref<bool> thrown() const {
    return std::atomic_ref(std::get<CheckDetail>(*check).thrown);
  }
};

}  // namespace lull::graph

struct lull::internal::Node {
  std::atomic<uint64_t> references = 0;  // A sum of kHandle and kEdge.
  std::atomic<uint32_t> generation = 0;  // Counts its lives in the pool, from 1.
  int32_t index = 0;                     // A walk's note, valid while `walk` is that walk's number.
  uint64_t walk = 0;
  std::atomic<bool> evaluated = false;
  bool tracked = false;
  graph::Op op = graph::Op::kInput;
  graph::DeviceIndex device = graph::kHost;

  bool released = false;  // Its history is gone.
  bool claimed = false;   // A flush in flight will store it.
  bool computed = false;  // A flush has passed through it, whether or not that stored it.
  bool stalled = false;   // It has run out of memory, so only a read tries it again.

  // Dropped once it is evaluated, unless they are its history.
  absl::InlinedVector<Node*, 2> inputs;
  graph::Type type;
  union {
    graph::Attribute attribute = {};
    Node* next_free;  // While it is dead.
  };
  uint64_t argument = 0;
  // Above that of each tracked input. 0 for a leaf, or if it is not tracked.
  int64_t depth = 0;
  uint64_t trace = 0;  // The innermost transform that it was recorded in, if any.
  uint64_t step = 0;   // The step that recorded it; 0 is the root.

  // With a failure and no value, every read throws. With both, it stands on a variable's last good
  // value after a dropped write, and the first read throws.
  kernels::Buffer value;
  graph::Counted<graph::Failure> failure;

  graph::Origin origin;
  graph::Counted<graph::Detail> detail;

  bool has_history() const { return depth > 0 && !released; }
  bool is_held() const { return references.load(std::memory_order_relaxed) >= graph::kHandle; }
};

namespace lull::graph {

// Needs no lock, since these kinds of op have no other detail, and never drop this one.
inline const NumbersDetail* NumbersOf(const Node* node) {
  const OpKind kind = RulesOf(node->op).kind;
  const bool may_have = kind == OpKind::kElementwise || kind == OpKind::kView;
  return may_have && node->detail != nullptr ? &std::get<NumbersDetail>(*node->detail) : nullptr;
}

inline Storage StorageOf(const Node* node) {
  if (node->op == Op::kSparse) return std::get<SparseDetail>(*node->detail).storage;
  return node->op == Op::kQuantized ? Storage::quantized : Storage::dense;
}

// A large graph does not fit the cache, and a walk would wait for each of a node's lines in turn.
inline void Prefetch(const Node* node) {
  const auto address = reinterpret_cast<uintptr_t>(node);
#pragma GCC unroll 4
  for (size_t offset = 0; offset < sizeof(Node) + 64; offset += 64)
    __builtin_prefetch(std::bit_cast<const void*>(address + std::min(offset, sizeof(Node) - 1)), 1);
}

inline int64_t FloorOf(const Node* derivative) {
  return std::get<DerivativeDetail>(*derivative->detail).floor;
}

std::mutex& GraphMutex();
// A number that no node's `walk` has. Needs GraphMutex().
uint64_t NewWalk();

// A blank node with no references.
Node* NewNode();
// For between steps, when most are free.
void TidyFreeNodes();
// Gives the system the pages of free nodes, other than those that other threads keep at hand.
void ReleaseFreeNodes();
// Frees the node, and those that only it kept alive, without recursion.
void FreeNode(Node* node) noexcept;

[[gnu::always_inline]] inline void Retain(Node* node, uint64_t kind) {
  RefCountGuard().Add(node->references, kind);
}
inline void Release(Node* node, uint64_t kind) noexcept {
  const uint64_t left = RefCountGuard().Add(node->references, -kind);
  if (left == 0) FreeNode(node);
}

// Keeps nothing alive. Safe because the pool never unmaps a node's memory.
class WeakNode {
 public:
  WeakNode() = default;
  explicit WeakNode(Node* node)
      : address_(std::bit_cast<Address>(node)),
        generation_(node->generation.load(std::memory_order_relaxed)) {}

  // Empty if the node has been freed. Needs GraphMutex(), since a flush trusts what it counts.
  Edge Lock() const { return expired() ? Edge() : LockIfAlive(); }
  bool is(const Node* other) const { return node() == other && !expired(); }
  bool expired() const { return node()->generation.load(std::memory_order_relaxed) != generation_; }

 private:
  using Address = std::array<uint32_t, 2>;  // A pointer would pad it by a third.

  Node* node() const { return std::bit_cast<Node*>(address_); }
  Edge LockIfAlive() const;

  Address address_{};
  uint32_t generation_ = 0;
};

// All that a pending op takes, with its entry in its thread's log.
static_assert(sizeof(Node) + sizeof(WeakNode) < 200);

// Releases the node's inputs, and the details that only its history needs. Needs GraphMutex().
void DropInputs(Node* node) noexcept;

int64_t NodesCreated();
struct NodeCounts {
  int64_t held, alive;
};
NodeCounts CountNodes();
// All that have a value, of every thread. Needs GraphMutex().
std::vector<Edge> NodesWithValues();

}  // namespace lull::graph
