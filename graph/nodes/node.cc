#include "graph/nodes/node.h"

#include <sys/mman.h>

#include <algorithm>
#include <array>
#include <cstddef>
#include <functional>
#include <new>
#include <vector>

namespace lull::graph {
namespace {

// Nodes move between a thread and the shared pool in batches of this many.
constexpr int kBatch = 1024;
// Enough for a large step to be recorded and freed without the shared pool's lock.
constexpr int kMaxFreePerThread = 16 * kBatch;

// Graphs of changing shapes shuffle the free nodes, and a walk then misses the cache at each.
constexpr int kUsesPerSort = 16;

struct FreeList {
  Node* first = nullptr;
  int64_t size = 0;

  void Push(Node* node) {
    node->next_free = std::exchange(first, node);
    ++size;
  }
  Node* Pop() {
    --size;
    return std::exchange(first, first->next_free);
  }
  // By address, so that nodes that are recorded in turn are neighbours again.
  void Sort() {
    std::vector<Node*> nodes;
    nodes.reserve(size);
    while (size > 0) nodes.push_back(Pop());
    std::ranges::sort(nodes, std::greater());
    for (Node* node : nodes) Push(node);
  }
  void MoveTo(FreeList& other, int64_t count) {
    for (; count > 0 && size > 0; --count) other.Push(Pop());
  }
};

// Has no destructor, so a tensor with static lifetime can still use it after ThreadExit has run.
struct ThreadPool {
  FreeList free;
  std::atomic<int64_t> created = 0;
  int64_t sort_at = 0;  // A count of those.
  bool registered = false;
};
constinit thread_local ThreadPool local;

constexpr size_t kPageBytes = 4096;

// Whole pages, so that it can give them back. They then read as zeros, which no WeakNode matches.
struct alignas(kPageBytes) Slab {
  std::array<Node, kBatch> nodes;
};

struct SharedPool {
  struct Released {
    Slab* slab;
    uint32_t generation;  // Later than any that its nodes have had.
  };

  std::mutex mutex;
  std::vector<Slab*> slabs;
  std::vector<Released> released;
  FreeList free;
  std::vector<const ThreadPool*> threads;
  int64_t created_by_exited_threads = 0;
};

SharedPool& Shared() {
  static SharedPool& pool = *new SharedPool;
  return pool;
}

struct ThreadExit {
  ~ThreadExit() {
    if (IsOrphan()) return;
    SharedPool& shared = Shared();
    const std::lock_guard lock(shared.mutex);
    local.free.MoveTo(shared.free, local.free.size);
    shared.created_by_exited_threads += local.created;
    std::erase(shared.threads, &local);
  }
};

void Register() {
  local.registered = true;
  static thread_local const ThreadExit exit;
  SharedPool& shared = Shared();
  const std::lock_guard lock(shared.mutex);
  shared.threads.push_back(&local);
}

// The pool never unmaps memory, so it must not take the last of the memory, or nothing could run
// again.
constexpr size_t kSlabsPerLook = 64, kHeadroomBytes = size_t{64} << 20;

void RequireHeadroom() {
  void* volatile room = operator new(kHeadroomBytes, std::nothrow);
  if (room == nullptr) Fail<MemoryError>("the system has no memory for more nodes");
  operator delete(room);
}

void AddSlab(SharedPool& shared) {
  if (shared.slabs.size() == shared.slabs.capacity())
    shared.slabs.reserve(2 * shared.slabs.size() + 1);
  if (shared.released.empty()) {
    if (shared.slabs.size() % kSlabsPerLook == kSlabsPerLook - 1) RequireHeadroom();
    shared.released.reserve(1);
    shared.released.push_back({new Slab, 1});
  }
  const auto [slab, generation] = shared.released.back();
  shared.released.pop_back();
  shared.slabs.push_back(slab);
  for (Node& node : slab->nodes) {
    node.generation.store(generation, std::memory_order_relaxed);
    shared.free.Push(&node);
  }
}

// A blank node is all zeros, but for what recording sets anyway.
SharedPool::Released ReleaseSlab(Slab* slab) {
  uint32_t generation = 0;
  for (Node& node : slab->nodes) {
    node.type = {};
    generation = std::max(generation, node.generation.load(std::memory_order_relaxed));
  }
  madvise(slab, sizeof(Slab), MADV_DONTNEED);
  return {slab, generation + 1};
}

[[gnu::noinline]] void Refill() {
  if (!local.registered) Register();
  SharedPool& shared = Shared();
  const std::lock_guard lock(shared.mutex);
  if (shared.free.size == 0) AddSlab(shared);
  shared.free.MoveTo(local.free, kBatch);
}

void Spill() {
  SharedPool& shared = Shared();
  const std::lock_guard lock(shared.mutex);
  local.free.MoveTo(shared.free, local.free.size - kMaxFreePerThread / 2);
}

void Blank(Node* node) {
  node->generation.store(node->generation.load(std::memory_order_relaxed) + 1,
                         std::memory_order_relaxed);
  node->evaluated.store(false, std::memory_order_relaxed);
  node->released = node->computed = node->stalled = false;
  node->inputs.clear();
  // An empty list keeps its memory. In time every node would have some, and each read would miss.
  if (node->inputs.capacity() > decltype(node->inputs)().capacity()) node->inputs.shrink_to_fit();
  if (node->value) node->value = {};
  if (node->failure) node->failure = nullptr;
  if (node->detail) node->detail = nullptr;
}

}  // namespace

std::mutex& GraphMutex() {
  static constinit std::mutex mutex;
  return mutex;
}

uint64_t NewWalk() {
  static uint64_t last = 0;
  return ++last;
}

Node* NewNode() {
  ThreadPool& pool = local;
  if (pool.free.size == 0) Refill();
  pool.created.store(pool.created.load(std::memory_order_relaxed) + 1, std::memory_order_relaxed);
  return pool.free.Pop();
}

void TidyFreeNodes() {
  ThreadPool& pool = local;
  if (pool.created < pool.sort_at) return;
  pool.free.Sort();
  pool.sort_at = pool.created + kUsesPerSort * std::max<int64_t>(pool.free.size, kBatch);
}

void ReleaseFreeNodes() {
  SharedPool& shared = Shared();
  const std::lock_guard lock(shared.mutex);
  std::ranges::sort(shared.slabs);
  const auto number_of = [&](const Node* node) {
    const auto* address = reinterpret_cast<const Slab*>(node);
    return std::ranges::upper_bound(shared.slabs, address) - shared.slabs.begin() - 1;
  };
  std::vector<int> free_in(shared.slabs.size());
  shared.released.reserve(shared.released.size() + shared.slabs.size());
  local.free.MoveTo(shared.free, local.free.size);
  FreeList all;
  while (shared.free.size > 0) {
    ++free_in[number_of(shared.free.first)];
    all.Push(shared.free.Pop());
  }
  while (all.size > 0) {
    Node* node = all.Pop();
    if (free_in[number_of(node)] < kBatch) shared.free.Push(node);
  }
  for (size_t i = 0; i < free_in.size(); ++i) {
    if (free_in[i] == kBatch)
      shared.released.push_back(ReleaseSlab(std::exchange(shared.slabs[i], nullptr)));
  }
  std::erase(shared.slabs, nullptr);
}

[[gnu::noinline]] void FreeNode(Node* node) noexcept {
  if (IsOrphan()) return;
  ThreadPool& pool = local;
  if (!pool.registered) Register();
  FreeList dying;
  while (node != nullptr) {
    Node* next = nullptr;  // The top of `dying` stays in a register.
    for (const RefCountGuard section; Node * input : node->inputs) {
      if (section.Add(input->references, -kEdge) != 0) continue;
      Prefetch(input);
      if (Node* const earlier = std::exchange(next, input)) dying.Push(earlier);
    }
    Blank(node);
    pool.free.Push(node);
    node = next != nullptr || dying.size == 0 ? next : dying.Pop();
  }
  if (pool.free.size > kMaxFreePerThread) Spill();
}

Edge WeakNode::LockIfAlive() const {
  // A thread that has a WeakNode has been introduced.
  uint64_t references = node()->references.load(std::memory_order_relaxed);
  while (references != 0) {
    if (node()->references.compare_exchange_weak(references, references + kEdge)) {
      Edge edge = Edge::Adopt(node());
      return expired() ? Edge() : edge;
    }
  }
  return {};
}

void DropInputs(Node* node) noexcept {
  for (Node* input : node->inputs) Release(input, kEdge);
  node->inputs.clear();
  if (node->op == Op::kCustom || node->op == Op::kIdentity) node->detail = nullptr;
}

int64_t NodesCreated() {
  SharedPool& shared = Shared();
  const std::lock_guard lock(shared.mutex);
  int64_t created = shared.created_by_exited_threads;
  for (const ThreadPool* thread : shared.threads) created += thread->created;
  return created;
}

// Looks at every node, so that recording need not keep count.
NodeCounts CountNodes() {
  SharedPool& shared = Shared();
  const std::lock_guard lock(shared.mutex);
  NodeCounts counts{};
  for (const Slab* slab : shared.slabs) {
    for (const Node& node : slab->nodes) {
      counts.alive += node.references.load(std::memory_order_relaxed) != 0 ? 1 : 0;
      counts.held += node.is_held() ? 1 : 0;
    }
  }
  return counts;
}

std::vector<Edge> NodesWithValues() {
  { const RefCountGuard introduction; }
  std::vector<WeakNode> candidates;
  {
    SharedPool& shared = Shared();
    const std::lock_guard lock(shared.mutex);
    for (Slab* slab : shared.slabs) {
      for (Node& node : slab->nodes) {
        if (node.evaluated.load(std::memory_order_relaxed)) candidates.emplace_back(&node);
      }
    }
  }
  std::vector<Edge> nodes;
  for (const WeakNode& candidate : candidates) {
    Edge node = candidate.Lock();
    if (node && node->evaluated && node->value) nodes.push_back(std::move(node));
  }
  return nodes;
}

}  // namespace lull::graph
