#include "graph/nodes/stalls.h"

#include <algorithm>
#include <new>
#include <ranges>
#include <utility>

#include "graph/nodes/variable.h"
#include "kernels/memory/hash_map.h"

namespace lull::graph {
namespace {

ChildGraph* InnermostStep(ThreadGraphs& thread) {
  const auto found = std::ranges::lower_bound(thread.open, thread.step, {}, &ChildGraph::id);
  return thread.step != 0 && found != thread.open.end() ? &*found : nullptr;
}

// Not a variable's first version, nor one that only changes its type or whether it trains.
bool IsPendingWrite(const Node* node) {
  return node->op == Op::kVersion && node->detail != nullptr && !node->evaluated &&
         !node->claimed && node->inputs[0] != node->inputs[1];
}

// Whether each pending node depends on one that passes the test. Needs GraphMutex().
template <class Test>
class Dependence {
 public:
  explicit Dependence(Test test) : test_(std::move(test)) {}

  bool Holds(const Node* root) {
    for (std::vector<const Node*> stack = {root}; !stack.empty();) {
      const Node* node = stack.back();
      const bool is_pending = !node->evaluated.load(std::memory_order_relaxed);
      if (!is_pending || test_(node)) answers_.try_emplace(node, is_pending);
      if (!answers_.contains(node)) {
        // A write needs the version before it only to fall back on.
        const std::span inputs(node->inputs.data(),
                               node->op == Op::kVersion ? 1 : node->inputs.size());
        for (const Node* input : inputs) {
          if (!answers_.contains(input)) stack.push_back(input);
        }
        if (stack.back() != node) continue;
        const bool any = std::ranges::any_of(inputs, [&](Node* x) { return answers_[x]; });
        answers_[node] = any;
      }
      stack.pop_back();
    }
    return answers_[root];
  }

 private:
  Test test_;
  HashMap<const Node*, bool> answers_;
};

// A batch norm's statistics share the work of a loss that does not need them. Its count of batches
// is written by the same call. Needs GraphMutex().
std::vector<WeakNode> WritesBeside(std::span<Node* const> targets, const ThreadGraphs& thread) {
  const uint64_t needed = NewWalk();
  for (std::vector<Node*> stack(targets.begin(), targets.end()); !stack.empty();) {
    Node* node = stack.back();
    stack.pop_back();
    if (!node->evaluated && std::exchange(node->walk, needed) != needed)
      stack.insert(stack.end(), node->inputs.begin(), node->inputs.end());
  }
  Dependence shares_work([&](const Node* x) { return x->walk == needed && x->op != Op::kVersion; });
  std::vector<Edge> pending;
  HashSet<uint32_t> calls;
  for (const WeakNode& entry : thread.log) {
    Edge node = entry.Lock();
    if (!node || !IsPendingWrite(node.get()) || node->walk == needed) continue;
    if (shares_work.Holds(node->inputs[0])) calls.insert(node->origin.number);
    pending.push_back(std::move(node));
  }
  std::vector<WeakNode> writes;
  for (const Edge& node : pending) {
    if (calls.contains(node->origin.number)) writes.emplace_back(node.get());
  }
  return writes;
}

void DropWrite(Node* write) noexcept {
  {
    const std::lock_guard lock(GraphMutex());
    if (!IsPendingWrite(write)) return;
    FallBackOnPrevious(write);
    write->stalled = false;
  }
  if (const auto variable = VariableState::OwnerOf(write)) variable->Undo(write);
}

}  // namespace

void NoteFailedRead(std::span<Node* const> targets) noexcept try {
  ThreadGraphs& thread = ThisThread();
  if (ChildGraph* step = InnermostStep(thread)) step->failed_call = call_count;
  const std::lock_guard lock(GraphMutex());
  const std::vector<WeakNode> writes = WritesBeside(targets, thread);
  if (writes.empty()) return;
  for (Node* node : targets) thread.stalls.reads.emplace_back(node);
  thread.stalls.writes.insert(thread.stalls.writes.end(), writes.begin(), writes.end());
} catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): the writes stay pending.
}

bool StepHasFailed() {
  const ChildGraph* step = InnermostStep(ThisThread());
  return step != nullptr && step->failed_call;
}

void Stall(Node* node) {
  const std::lock_guard lock(GraphMutex());
  node->stalled = ThisThread().stalls.any = true;
}

void LeaveOutStalled(std::vector<Edge>& nodes) {
  const std::lock_guard lock(GraphMutex());
  Dependence is_stalled([](const Node* node) { return node->stalled; });
  for (const Edge& node : nodes) node->stalled = is_stalled.Holds(node.get());
  std::erase_if(nodes, [](const Edge& node) { return node->stalled; });
}

std::vector<Edge> ClaimAbandonedWrites() {
  Stalls& stalls = ThisThread().stalls;
  std::vector<Edge> writes;
  const std::lock_guard lock(GraphMutex());
  for (const WeakNode& entry : stalls.reads) {
    if (const Edge node = entry.Lock(); node && node->is_held() && !node->evaluated) return writes;
  }
  for (const WeakNode& entry : std::exchange(stalls.writes, {})) {
    if (Edge node = entry.Lock()) writes.push_back(std::move(node));
  }
  stalls.reads.clear();
  return writes;
}

void DropWrites(std::span<const Edge> writes) noexcept {
  for (const Edge& write : writes | std::views::reverse) DropWrite(write.get());
}

void DropWritesOf(const ChildGraph& step) noexcept {
  const ThreadGraphs& thread = ThisThread();
  for (const auto* entries : {&thread.log, &thread.left_by_steps}) {
    for (const WeakNode& entry : *entries | std::views::reverse) {
      std::unique_lock lock(GraphMutex());
      const Edge node = entry.Lock();
      lock.unlock();
      // Steps are numbered as they open, and calls with numbers that wrap.
      if (node && node->step >= step.id &&
          static_cast<int32_t>(node->origin.number - *step.failed_call) <= 0)
        DropWrite(node.get());
    }
  }
}

}  // namespace lull::graph
