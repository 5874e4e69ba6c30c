// Values that outlive their flush, so that a pure expression over unchanged inputs runs once.
// Thread-safe. Plans use it through recall.h.
#pragma once

#include <cstdint>
#include <optional>

#include "kernels/buffer.h"
#include "lull/runtime.h"

namespace lull::graph::memo {

// Applies the budget, which may evict.
void Configure(const Config& config);

// Forgets all, what it has only seen included.
void Clear();

// The same for want of memory, after which it keeps nothing for a while.
void Yield();
// How often that has freed anything.
int64_t Yields();

struct Usage {
  int64_t bytes;  // That count against the budget.
  // Of the buffers that nothing else holds.
  int64_t own_buffers, own_bytes;
};
// On that device, or on all.
Usage UsageOf(std::optional<kernels::DeviceIndex> device);

}  // namespace lull::graph::memo
