// This thread's open steps and scopes, and what it has recorded in them.
#pragma once

#include <atomic>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "graph/nodes/node.h"

namespace lull::graph {

struct ChildGraph {
  uint64_t id;
  uint64_t step;  // Its own id, or that of the step around a scope.
  size_t log_start;
  ScopeId scope;
  std::optional<uint32_t> failed_call;  // The last read in this step that ran out of memory.
};

// See auto_flush.h.
struct AutoFlushState {
  // Recording calls maybe_auto_flush when the log reaches this size, or `recording_epoch` changes.
  size_t next_check_at = 0;
  uint32_t seen_epoch = 0;
  int64_t next_check_bytes = 0;    // A count of `stored_bytes`.
  int64_t seen_limit = 0;          // `pending_limit`, at the last check.
  size_t site = 0;                 // A hash of the op at which it last flushed.
  int64_t nodes_left_to_wait = 0;  // For that op to come again. 0 if no flush is due.
  int64_t next_trim_at = 0;        // Under `eager`.
};

// See stalls.h.
struct Stalls {
  bool any = false;                     // Whether this thread may have stalled nodes.
  std::vector<WeakNode> reads, writes;  // The nodes of reads that have failed, and their writes.
};

// One step of a hash that is cheap enough to take for each op.
constexpr uint64_t Mixed(uint64_t hash, uint64_t word) {
  return (std::rotl(hash, 23) + word + 1) * 0x9e3779b97f4a7c15;
}

struct ThreadGraphs {
  std::vector<ChildGraph> open;
  uint64_t step = 0;      // The innermost open one; 0 is the root.
  uint64_t recorded = 0;  // A hash of the ops and sizes since its last flush.
  // What a closing step or an automatic flush may need, oldest first.
  std::vector<WeakNode> log;
  std::vector<WeakNode> left_by_steps;  // Pending when their step closed.
  // What the next flush computes too, if it is still held then.
  std::vector<WeakNode> taken_along;
  // Pending derivatives. It computes those too, held or not, since whatever it stores of their
  // history could later be released.
  std::vector<WeakNode> pending_derivatives;
  int64_t derivatives = 0;       // How many it has recorded.
  bool history_at_risk = false;  // Whether one of them needs history that is stored already.

  AutoFlushState auto_flush;
  Stalls stalls;
};

inline constinit thread_local ThreadGraphs* thread_graphs = nullptr;
ThreadGraphs& CreateThreadGraphs();
inline ThreadGraphs& ThisThread() {
  return thread_graphs != nullptr ? *thread_graphs : CreateThreadGraphs();
}

// The slow path of recording a node, which may flush. flush/auto_flush.cc sets it as the library
// loads.
inline void (*maybe_auto_flush)(ThreadGraphs& thread, Node* node) = nullptr;
// Counts new stored values, which the pending nodes of any thread may come to pin.
void NoteStoredBytes(int64_t bytes);
inline constinit std::atomic<int64_t> stored_bytes = 0;  // Ever, by all threads.

// Closing a graph closes those that are still open inside it.
uint64_t OpenGraph(std::string_view name, bool is_step);
void CloseGraph(uint64_t id) noexcept;
// Throws ScopeError if SafeMode forbids recording here, or using that node.
void CheckSafeToRecord();
void CheckSafeToUse(const Node* node);

inline void TakeAlong(Node* node) { ThisThread().taken_along.emplace_back(node); }
// The nodes to take along that are still held and pending. All are then forgotten.
std::vector<Edge> ClaimTakenAlong();

}  // namespace lull::graph
