// Values that outlive their flush, so that a pure expression over unchanged inputs runs once.
// Thread-safe. Plans use it through lookup.h.
#pragma once

#include <cstdint>
#include <optional>

#include "kernels/memory/buffer.h"
#include "lull/runtime.h"

namespace lull::graph::memo {

// After a change of the Config. It may evict.
void UpdateBudget();

// Forgets all, what it has only seen included.
void Clear();

// Forgets all for want of memory, and then keeps nothing for a while.
void ReleaseMemory();
// How often ReleaseMemory has freed anything.
int64_t ReleaseCount();

struct Usage {
  int64_t bytes;  // What counts against the budget.
  // The buffers that nothing else holds, and their bytes.
  int64_t own_buffers, own_bytes;
};
// On that device, or on all.
Usage UsageOf(std::optional<kernels::DeviceIndex> device);

}  // namespace lull::graph::memo
