// A flush for a gradient does not wait for a GPU's checks. It is left open instead, with its nodes
// claimed, until another flush needs those. A failure is then stored in them, and is not thrown.
//
// The next training step needs only the new versions of variables, and takes those on promise. The
// GPU skips its commit if an earlier one was stopped. Open flushes are closed in order.
#pragma once

#include <memory>
#include <mutex>
#include <optional>

#include "kernels/verdict.h"

namespace lull::graph {

class Attempt;
struct OpenFlush;

std::shared_ptr<OpenFlush> LeaveOpen(Attempt&& attempt);
// Closes those that need no wait, and any past the few that may be open.
void CloseAnsweredFlushes();
// Returns whether there were any.
bool CloseOpenFlushes();
// Whether its transaction was dropped. Empty while it is open.
std::optional<bool> WasDropped(const OpenFlush& flush);

// These need GraphMutex().
// One that is clean only if every open flush is; else null.
std::shared_ptr<const kernels::Verdict> VerdictOfAllOpen();
// Closes the oldest, or else waits until some claims are lifted.
void WaitForClaims(std::unique_lock<std::mutex>& lock);

}  // namespace lull::graph
