// This process's part in a job of several ranks. Collectives run one at a time, on any thread.
#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include "kernels/ir/kernel.h"
#include "lull/transport.h"

namespace lull::kernels {

// Null if there is no job.
distributed::Transport* JobTransport();
void JoinJob(std::unique_ptr<distributed::Transport> transport);
// Waits until every rank has called it.
void FinishJob();
// Tells the other ranks. Only the first call counts, and from then on every collective throws.
void EndJob(const std::string& reason) noexcept;
// Ends the job, and names this rank as the one that has failed.
void AbandonJob(const std::string& reason) noexcept;

// After a failed check. Until the job is abandoned, collectives do nothing, so that the run can go
// on to report that check.
void SpoilJob();

// Waits for every rank to begin its next collective, and throws CommunicationError unless they are
// alike. Returns false if the job is spoiled.
bool BeginCollective(const CollectiveKernel& kernel, bool on_gpu);
int64_t CollectivesBegun();
// For the message of a mismatch: the call of the API that runs the next collectives, or null.
void NameCallInJob(const char* name);

// What the kernel does, between those addresses.
distributed::Exchange ExchangeOf(const CollectiveKernel& kernel, const void* from, void* to);
// On the host.
void RunExchange(const distributed::Exchange& exchange);

}  // namespace lull::kernels
