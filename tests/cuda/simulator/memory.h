// Device and pinned memory. A device's is closed, and opens only to simulated work on that device.
// Each allocation ends at a guard page, and no address is used twice. Call these under the driver's
// lock.
#pragma once

#include <cstdint>

namespace lull::simulator {

inline constexpr int kPinned = -1;  // In place of a device.

// Aligned to 256 bytes, and poisoned. Null if the host has no room.
void* Allocate(int device, int64_t bytes);
void Free(const char* call, int device, const void* start);
int64_t BytesInUse(int device);
// Whether the range lies in one live allocation of that device.
bool Holds(int device, const void* start, int64_t bytes);

// Until CloseMemory, this thread may touch that device's memory, and a trap is blamed on `what`.
void StartWork(int device, const char* what);
// Lets the work touch an allocation of any device.
void Open(const void* address);
void CloseMemory();

}  // namespace lull::simulator
