#include "graph/valve.h"

#include <algorithm>
#include <utility>

#include "graph/flush.h"
#include "graph/modes.h"
#include "graph/settings.h"
#include "kernels/host_memory.h"

namespace lull::graph {
namespace {

constexpr int64_t kDefaultPendingLimit = 4'000'000;
// The log is swept when it has doubled, or grown by this many nodes if that is more.
constexpr int64_t kMinSweepInterval = 8192;

int64_t PinnedBytesLimit(const Config& config) {
  return (config.memory_limit > 0 ? config.memory_limit : kernels::UsableHostBytes()) / 4;
}

// What is pending, apart from history that a flush has been through.
struct Backlog {
  int64_t nodes = 0;
  int64_t pinned_bytes = 0;  // Of stored values that only those nodes keep alive.
  std::vector<WeakNode> held;

  void Add(Node* node, uint64_t walk) {
    if (node->is_held()) held.emplace_back(node);
    if (node->is_held() || !node->computed) ++nodes;
    if (node->computed && node->has_history()) return;
    for (Node* input : node->inputs) {
      if (input->evaluated && input->value && !input->is_held() &&
          std::exchange(input->walk, walk) != walk) {
        pinned_bytes += input->value.bytes();
      }
    }
  }
};

// Drops from the log what is dead or settled, and measures the rest.
Backlog Sweep(ThreadGraphs& thread) {
  Backlog backlog;
  const std::lock_guard lock(GraphMutex());
  const uint64_t walk = NewWalk();
  auto graph = thread.open.begin();
  size_t kept = 0;
  for (size_t at = 0; at < thread.log.size(); ++at) {
    for (; graph != thread.open.end() && graph->log_start == at; ++graph) graph->log_start = kept;
    const Edge node = thread.log[at].Lock();
    if (!node || (node->evaluated && !(node->has_history() && node->step != 0))) continue;
    thread.log[kept++] = thread.log[at];
    if (!node->evaluated) backlog.Add(node.get(), walk);
  }
  for (; graph != thread.open.end(); ++graph) graph->log_start = kept;
  thread.log.resize(kept);
  std::erase_if(thread.taken_along, [](const WeakNode& entry) {
    const Edge node = entry.Lock();
    return !node || node->evaluated || !node->is_held();
  });
  std::erase_if(thread.owed, [](const WeakNode& entry) { return entry.expired(); });
  thread.stored_bytes = 0;
  return backlog;
}

// Errors are left for the reads.
void ComputeQuietly(std::span<Node* const> targets, bool take_along) {
  try {
    Flush({.targets = targets, .take_along = take_along});
  } catch (const MemoryError&) {         // NOLINT(bugprone-empty-catch): the nodes stay pending.
  } catch (const CommunicationError&) {  // NOLINT(bugprone-empty-catch): likewise.
  } catch (const Cancelled&) {
    cancel_requested = true;
  }
}

}  // namespace

void Attend(ThreadGraphs& thread, Node* node) {
  if (modes.must_stay_lazy) return;
  const uint32_t version = config_version;
  const Config config = CurrentConfig();
  thread.seen_config = version;
  if (config.eager) {
    ComputeQuietly({&node, 1}, /*take_along=*/false);
    thread.attention_at = 0;
    if (thread.log.size() % kMinSweepInterval == 0) Sweep(thread);
    return;
  }

  Backlog backlog = Sweep(thread);
  int64_t interval = std::max(kMinSweepInterval, std::ssize(thread.log));
  if (config.pending_limit >= 0) {
    const int64_t limit = config.pending_limit > 0 ? config.pending_limit : kDefaultPendingLimit;
    if (backlog.nodes > limit || backlog.pinned_bytes > PinnedBytesLimit(config)) {
      ++counters.forced_flushes;
      thread.taken_along.insert(thread.taken_along.end(), backlog.held.begin(), backlog.held.end());
      ComputeQuietly({}, /*take_along=*/true);
      backlog.nodes = 0;
    }
    // Not too often either, if the backlog hovers below the limit or a long history fills the log.
    interval = std::min(interval, std::max(limit + 1 - backlog.nodes, std::ssize(thread.log) / 16));
  }
  thread.attention_at = thread.log.size() + interval;
}

void NoteStoredBytes(ThreadGraphs& thread, int64_t bytes) {
  thread.stored_bytes += bytes;
  if (thread.stored_bytes > PinnedBytesLimit(CurrentConfig()) / 4) thread.attention_at = 0;
}

}  // namespace lull::graph
