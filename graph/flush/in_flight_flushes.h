// A flush for a gradient does not wait for a GPU's checks. It is left in flight instead, with its
// nodes claimed, until another flush needs those. A failure is then stored in them, and is not
// thrown.
//
// The next training step needs only the new versions of variables, and takes those as speculative
// inputs. The GPU skips its commit if an earlier one was stopped. Such flushes are closed in order.
#pragma once

#include <memory>
#include <mutex>
#include <optional>

#include "kernels/pending_checks.h"

namespace lull::graph {

class FlushRun;
struct InFlightFlush;

std::shared_ptr<InFlightFlush> LeaveInFlight(FlushRun&& run);
// Closes those that need no wait, and any past the few that may be in flight.
void CloseAnsweredFlushes();
// Returns whether there were any.
bool CloseInFlightFlushes();
// Whether its transaction was dropped. Empty while it is in flight.
std::optional<bool> WasDropped(const InFlightFlush& flush);

// These need GraphMutex().
// One that is clean only if every flush in flight is; else null.
std::shared_ptr<const kernels::PendingChecks> ChecksOfAllInFlight();
// Closes the oldest, or else waits until some claims are lifted.
void WaitForClaims(std::unique_lock<std::mutex>& lock);

}  // namespace lull::graph
