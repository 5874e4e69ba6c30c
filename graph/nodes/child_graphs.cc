#include "graph/nodes/child_graphs.h"

#include <algorithm>
#include <utility>

#include "graph/base/settings.h"
#include "graph/nodes/history.h"
#include "graph/nodes/stalls.h"
#include "graph/program/footprint.h"
#include "kernels/memory/hash_map.h"

namespace lull::graph {
namespace {

// The steps that are open on any thread.
struct OpenSteps {
  std::mutex mutex;
  HashSet<uint64_t> ids;
};

OpenSteps& Steps() {
  static OpenSteps& steps = *new OpenSteps;
  return steps;
}

// Releases the history of what outlives the step. What is pending leaves the log, so that the steps
// around this one need not look at it again.
void CloseStep(ThreadGraphs& thread, const ChildGraph& step) {
  if (step.failed_call) DropWritesOf(step);
  std::unique_lock lock(GraphMutex(), std::defer_lock);
  for (const WeakNode entry : std::span(thread.log).subspan(step.log_start)) {
    if (entry.expired()) continue;
    if (!lock) lock.lock();
    const Edge node = entry.Lock();
    if (!node) continue;
    if (node->has_history()) ReleaseHistory(node.get());
    if (node->evaluated) continue;
    thread.left_by_steps.push_back(entry);
    if (thread.auto_flush.next_check_at > 0) --thread.auto_flush.next_check_at;
    if (node->is_held()) thread.taken_along.push_back(entry);
  }
  thread.log.resize(step.log_start);
  const std::lock_guard steps_lock(Steps().mutex);
  Steps().ids.erase(step.id);
}

}  // namespace

// Code that records after the thread's exit, such as a static's destructor, gets a new one.
[[gnu::cold, gnu::noinline]] ThreadGraphs& CreateThreadGraphs() {
  struct Owner {
    ~Owner() { delete std::exchange(thread_graphs, nullptr); }
  };
  static thread_local const Owner owner;
  thread_graphs = new ThreadGraphs;
  return *thread_graphs;
}

uint64_t OpenGraph(std::string_view name, bool is_step) {
  static constinit std::atomic<uint64_t> last_id = 0;
  CheckNotOrphan();
  const uint64_t id = ++last_id;
  ThreadGraphs& thread = ThisThread();
  if (is_step) {
    TidyFreeNodes();
    const std::lock_guard lock(Steps().mutex);
    Steps().ids.insert(id);
  }
  thread.open.push_back(
      {id, is_step ? id : thread.step, thread.log.size(), ChildScope(call_modes.scope, name)});
  NameOpenScope(thread.open.size(), name);
  thread.step = thread.open.back().step;
  call_modes.scope = thread.open.back().scope;
  return id;
}

void CloseGraph(uint64_t id) noexcept {
  ThreadGraphs& thread = ThisThread();
  std::vector<ChildGraph>& open = thread.open;
  // Ids grow with depth. One that is missing was closed along with a graph around it.
  if (!std::ranges::binary_search(open, id, {}, &ChildGraph::id)) return;
  for (; !open.empty() && open.back().id >= id; open.pop_back()) {
    if (open.back().step == open.back().id) CloseStep(thread, open.back());
  }
  CloseScopesPast(open.size());
  thread.step = open.empty() ? 0 : open.back().step;
  call_modes.scope = open.empty() ? kRootScope : open.back().scope;
}

[[gnu::noinline]] void CheckSafeToRecord() {
  if (!ThisThread().open.empty()) return;
  Fail<ScopeError>("under SafeMode, ops must be inside a Step or a Scope");
}

[[gnu::noinline]] void CheckSafeToUse(const Node* node) {
  if (node->step == 0 || node->step == ThisThread().step || node->op == Op::kVersion) return;
  if (const std::lock_guard lock(Steps().mutex); Steps().ids.contains(node->step)) return;
  Fail<ScopeError>("the result of ", Describe(node->origin),
                   " is used after its Step has closed, which SafeMode forbids. Pass it through "
                   "keep inside that Step");
}

void NoteStoredBytes(int64_t bytes) {
  const int64_t total = stored_bytes.fetch_add(bytes, std::memory_order_relaxed) + bytes;
  // This thread looks at once, so that a loop is cut at the same places whatever came before it.
  if (ThreadGraphs* thread = thread_graphs;
      thread != nullptr && total >= thread->auto_flush.next_check_bytes)
    thread->auto_flush.next_check_at = 0;
  constexpr int64_t kMinCheckBytes = kSlackBytes / 4;
  if (total / kMinCheckBytes != (total - bytes) / kMinCheckBytes) ++recording_epoch;
}

std::vector<Edge> ClaimTakenAlong() {
  std::vector<WeakNode>& entries = ThisThread().taken_along;
  std::vector<Edge> nodes;
  if (entries.empty()) return nodes;
  const std::lock_guard lock(GraphMutex());
  for (const WeakNode& entry : entries) {
    Edge node = entry.Lock();
    if (node && node->is_held() && !node->evaluated && !node->claimed)
      nodes.push_back(std::move(node));
  }
  entries.clear();
  return nodes;
}

}  // namespace lull::graph
