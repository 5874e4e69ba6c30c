// This thread's open steps and scopes, and what it has recorded in them.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "graph/node.h"

namespace lull::graph {

struct ChildGraph {
  uint64_t id;
  uint64_t step;  // Its own id, or that of the step around a scope.
  std::string name;
  size_t log_start;
  ScopeId scope;
};

struct ThreadGraphs {
  std::vector<ChildGraph> open;
  uint64_t step = 0;  // The innermost open one; 0 is the root.
  // What a closing step or the safety valve may need, oldest first.
  std::vector<WeakNode> log;
  // What the next flush computes too, if it is still held then.
  std::vector<WeakNode> taken_along;
  // Pending derivatives. It computes those too, held or not, since whatever it stores of their
  // history could later be released.
  std::vector<WeakNode> owed;
  int64_t derivatives = 0;       // That it has recorded.
  bool history_at_risk = false;  // Whether one of them needs history that is stored already.

  // When the log reaches this size, or the Config changes, recording calls Attend.
  size_t attention_at = 0;
  uint32_t seen_config = 0;
  int64_t stored_bytes = 0;  // Recorded since the log was last swept.
};

inline constinit thread_local ThreadGraphs* thread_graphs = nullptr;
ThreadGraphs& CreateThreadGraphs();
inline ThreadGraphs& ThisThread() {
  return thread_graphs != nullptr ? *thread_graphs : CreateThreadGraphs();
}

// Closing a graph closes those that are still open inside it.
uint64_t OpenGraph(std::string_view name, bool is_step);
void CloseGraph(uint64_t id) noexcept;
// Throws ScopeError if SafeMode forbids recording here, or using that node.
void CheckSafeToRecord();
void CheckSafeToUse(const Node* node);
// "outer/inner", or empty at the root.
std::string ScopePath();

inline void TakeAlong(Node* node) { ThisThread().taken_along.emplace_back(node); }
// Those of them that are still held and pending. All are then forgotten.
std::vector<Edge> ClaimTakenAlong();

}  // namespace lull::graph
