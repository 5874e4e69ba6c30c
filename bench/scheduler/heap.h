// Counts what all threads allocate, through operator new and as TBB tasks. TBB's queues of
// pointers to tasks, which it keeps for itself, are out of reach.
#pragma once

#include <cstdint>
#include <functional>

namespace lull::bench {

// The most bytes that were allocated and not yet freed while `body` ran, as the allocators rounded
// them. The body must free nothing older than itself.
int64_t PeakBytes(const std::function<void()>& body);

}  // namespace lull::bench
