#include "graph/flush/auto_flush.h"

#include <algorithm>
#include <utility>

#include "absl/hash/hash.h"
#include "graph/base/modes.h"
#include "graph/base/settings.h"
#include "graph/flush/backlog.h"
#include "graph/flush/flush.h"
#include "graph/program/footprint.h"

namespace lull::graph {
namespace {

constexpr int64_t kDefaultPendingLimit = 4'000'000;
// The most Backlog::weight: about 24 MB of nodes.
constexpr int64_t kMaxWeight = 120'000;
// The backlog is measured when the log has doubled, or grown by this many nodes if that is more,
// and when a quarter of the slack has been stored.
constexpr int64_t kMinCheckNodes = 8192;
// A long log takes longer to measure, so it waits for so many more bytes for each node.
constexpr int64_t kBytesPerNode = 48;

int64_t SlackOf(const Config& config) {
  return config.memory_limit > 0 ? std::min(kSlackBytes, config.memory_limit / 4) : kSlackBytes;
}

int64_t LogSize(const ThreadGraphs& thread) {
  return std::ssize(thread.log) + std::ssize(thread.left_by_steps);
}

void FlushQuietly(const FlushRequest& request) {
  try {
    Flush(request);
  } catch (const MemoryError&) {         // NOLINT(bugprone-empty-catch): the nodes stay pending.
  } catch (const CommunicationError&) {  // NOLINT(bugprone-empty-catch): likewise.
  } catch (const Cancelled&) {
    cancel_requested = true;
  }
}

// The node that is being recorded stays pending: its operands are still held, so it could not
// overwrite them.
void FlushBacklog(ThreadGraphs& thread, std::vector<Edge> held, const Node* recorded) {
  ++counters.forced_flushes;
  thread.auto_flush.nodes_left_to_wait = 0;
  thread.stalls.any = false;  // Memory may have been freed since.
  for (const Edge& node : std::exchange(held, {})) {
    if (node.get() != recorded) TakeAlong(node.get());
  }
  FlushQuietly({});
}

// A loop that is always cut at the same op needs one plan for all its stretches. So a flush that
// can wait does, for the op at which the last one came.
bool IsPlaceToCut(AutoFlushState& state, const Node* node) {
  const size_t site = absl::HashOf(node->origin.name, node->origin.location.line(), node->op);
  if (state.site != 0 && state.site != site && --state.nodes_left_to_wait > 0) return false;
  state.site = site;
  return true;
}

// About how many more nodes may be recorded within the limits. It is not positive past them.
int64_t RoomIn(const Backlog& backlog, const Config& config) {
  if (config.pending_limit > 0) return config.pending_limit + 1 - backlog.nodes;
  constexpr int64_t kTypicalWeight = 4;
  return std::min(kDefaultPendingLimit + 1 - backlog.nodes,
                  kernels::DivideRoundingUp(kMaxWeight - backlog.weight, kTypicalWeight));
}

// Returns how many nodes may be recorded before the next check.
int64_t CheckBacklog(ThreadGraphs& thread, const Node* node, const Config& config) {
  AutoFlushState& state = thread.auto_flush;
  const bool has_waited = state.nodes_left_to_wait > 0;
  Backlog backlog = MeasureBacklog(thread);
  const bool pins_too_much = backlog.pinned_bytes > SlackOf(config) + backlog.result_bytes;
  if (!pins_too_much && !has_waited) {
    // Not too often either, if the backlog hovers below a limit or a long history fills the log.
    if (const int64_t room = RoomIn(backlog, config); room > 0)
      return std::max(room, LogSize(thread) / 16);
    state.nodes_left_to_wait = std::min(backlog.nodes / 2, kMaxWeight);
    if (!IsPlaceToCut(state, node)) return 0;
  }
  FlushBacklog(thread, std::move(backlog.held), node);
  TrimLog(thread);
  return std::max(RoomIn({}, config), LogSize(thread) / 16);
}

// It also keeps the thread's log short.
void MaybeAutoFlush(ThreadGraphs& thread, Node* node) {
  if (tracing.must_stay_lazy) return;
  AutoFlushState& state = thread.auto_flush;
  state.seen_epoch = recording_epoch;
  if (state.nodes_left_to_wait > 0 && !IsPlaceToCut(state, node)) return;
  const Config config = CurrentConfig();
  if (config.eager) {
    FlushQuietly({.targets = {&node, 1}, .take_along = false});
    state.next_check_at = 0;
    state.nodes_left_to_wait = 0;
    if (LogSize(thread) >= state.next_trim_at) {
      TrimLog(thread);
      state.next_trim_at = 2 * LogSize(thread) + kMinCheckNodes;
    }
    return;
  }
  if (std::exchange(state.seen_limit, config.pending_limit) == config.pending_limit &&
      thread.log.size() < state.next_check_at && stored_bytes < state.next_check_bytes)
    return;
  TrimLog(thread);
  const int64_t room = config.pending_limit < 0 ? INT64_MAX : CheckBacklog(thread, node, config);
  state.next_check_at =
      thread.log.size() + std::min(room, std::max(kMinCheckNodes, LogSize(thread)));
  state.next_check_bytes = stored_bytes + SlackOf(config) / 4 + kBytesPerNode * LogSize(thread);
}

[[gnu::constructor(101)]] void InstallAutoFlush() { maybe_auto_flush = MaybeAutoFlush; }

}  // namespace

void FlushBacklogIfSmaller(int64_t stranded_bytes) {
  if (tracing.must_stay_lazy || CurrentConfig().pending_limit < 0) return;
  ThreadGraphs& thread = ThisThread();
  Backlog backlog = MeasureBacklog(thread);
  if (backlog.result_bytes < stranded_bytes) FlushBacklog(thread, std::move(backlog.held), nullptr);
}

void ComputeEarly(std::span<Node* const> nodes) {
  if (tracing.must_stay_lazy || CurrentConfig().pending_limit < 0) return;
  ++counters.forced_flushes;
  FlushQuietly({.targets = nodes, .take_along = false});
}

}  // namespace lull::graph
