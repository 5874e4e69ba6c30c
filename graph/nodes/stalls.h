// What becomes of pending work that has run out of memory. A read may always try it again, but it
// must not burden the flushes that do not need it, nor leave a variable unreadable.
#pragma once

#include <span>
#include <vector>

#include "graph/nodes/child_graphs.h"
#include "graph/nodes/node.h"

namespace lull::graph {

// For a read that is about to throw MemoryError. It dooms the writes that are pending in the
// innermost step, and notes those anywhere that share work with the targets.
void NoteFailedRead(std::span<Node* const> targets) noexcept;

// Whether NoteFailedRead has doomed the innermost step's writes.
bool StepHasFailed();

// Keeps the node from being taken along.
void Stall(Node* node);

// Removes, and stalls, the nodes that depend on a stalled one.
void LeaveOutStalled(std::vector<Edge>& nodes);

// The writes that a failed read has noted, once nobody holds what it read.
std::vector<Edge> ClaimAbandonedWrites();

// Makes each write that is still pending equal to the version before it.
void DropWrites(std::span<const Edge> writes) noexcept;
// Drops the writes that a failure has doomed in a step that is closing.
void DropWritesOf(const ChildGraph& step) noexcept;

}  // namespace lull::graph
