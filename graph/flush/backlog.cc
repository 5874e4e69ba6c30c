#include "graph/flush/backlog.h"

#include <algorithm>
#include <utility>

#include "graph/program/footprint.h"

namespace lull::graph {
namespace {

// A kernel's part of a cached plan takes about as much memory as this many nodes.
constexpr int64_t kKernelWeight = 5;

bool IsWaiting(const Node* node) {
  return !node->evaluated.load(std::memory_order_relaxed) && !node->claimed;
}

// Takes away, on paper, the references that pending nodes would drop once they were computed.
// What is left with none is what they pin, however long the way from them to it.
class DryRun {
 public:
  explicit DryRun(Backlog& backlog) : backlog_(backlog) {}

  void Compute(Node* root) {
    for (stack_.push_back(root); !stack_.empty();) {
      Node* node = stack_.back();
      stack_.pop_back();
      if (!IsWaiting(node) || std::exchange(EntryOf(node).is_computed, true)) continue;
      if (node->is_held() || !node->computed) ++backlog_.nodes;
      stack_.insert(stack_.end(), node->inputs.begin(), node->inputs.end());
      if (!node->has_history()) DropInputsOf(node);
    }
  }

  void CountSurvivors() const {
    for (const Entry& entry : entries_) {
      if (entry.is_computed && entry.references != 0 && HasValue(entry.node->op))
        backlog_.result_bytes += CappedBytes(entry.node->type);
    }
  }

 private:
  struct Entry {
    const Node* node;
    uint64_t references;
    bool is_computed = false, has_inputs = true;
  };

  Entry& EntryOf(Node* node) {
    if (std::exchange(node->walk, walk_) != walk_) {
      node->index = static_cast<int32_t>(entries_.size());
      entries_.push_back({node, node->references.load(std::memory_order_relaxed)});
    }
    return entries_[node->index];
  }

  void DropInputsOf(Node* first) {
    for (dying_.push_back(first); !dying_.empty();) {
      Node* node = dying_.back();
      dying_.pop_back();
      if (!std::exchange(EntryOf(node).has_inputs, false)) continue;
      for (Node* input : node->inputs) {
        if ((EntryOf(input).references -= kEdge) != 0) continue;
        CountFreed(input);
        dying_.push_back(input);
      }
    }
  }

  void CountFreed(const Node* node) {
    const bool is_stored = node->evaluated.load(std::memory_order_acquire);
    backlog_.weight +=
        !is_stored && RulesOf(node->op).kind > OpKind::kElementwise ? kKernelWeight : 1;
    if (is_stored && node->value) {
      backlog_.pinned_bytes += node->value.bytes() / node->value.references();
    } else if (node->op == Op::kInput) {
      backlog_.pinned_bytes += CappedBytes(node->type);  // A flush reads all its files at once.
    }
  }

  Backlog& backlog_;
  const uint64_t walk_ = NewWalk();
  std::vector<Entry> entries_;
  std::vector<Node*> stack_, dying_;
};

bool IsSettled(const WeakNode& entry) {
  const Edge node = entry.Lock();
  return !node || (node->evaluated && !(node->has_history() && node->step != 0));
}

}  // namespace

void TrimLog(ThreadGraphs& thread) {
  const std::lock_guard lock(GraphMutex());
  auto graph = thread.open.begin();
  size_t kept = 0;
  for (size_t at = 0; at < thread.log.size(); ++at) {
    for (; graph != thread.open.end() && graph->log_start == at; ++graph) graph->log_start = kept;
    if (!IsSettled(thread.log[at])) thread.log[kept++] = thread.log[at];
  }
  for (; graph != thread.open.end(); ++graph) graph->log_start = kept;
  thread.log.resize(kept);
  std::erase_if(thread.left_by_steps, IsSettled);
  std::erase_if(thread.taken_along, [](const WeakNode& entry) {
    const Edge node = entry.Lock();
    return !node || node->evaluated || !node->is_held();
  });
  std::erase_if(thread.pending_derivatives, [](const WeakNode& entry) { return entry.expired(); });
}

Backlog MeasureBacklog(const ThreadGraphs& thread) {
  Backlog backlog;
  const std::lock_guard lock(GraphMutex());
  for (const auto* entries : {&thread.left_by_steps, &thread.log}) {
    for (const WeakNode& entry : *entries) {
      Edge node = entry.Lock();
      if (node && node->is_held() && IsWaiting(node.get())) backlog.held.push_back(std::move(node));
    }
  }
  DryRun run(backlog);
  for (const Edge& node : backlog.held) run.Compute(node.get());
  run.CountSurvivors();
  return backlog;
}

}  // namespace lull::graph
