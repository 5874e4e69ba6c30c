// The back ends that this build has.
#pragma once

#include <span>
#include <string>

#include "kernels/backend.h"

namespace lull::kernels {

// The host's comes first.
std::span<const Backend* const> AllBackends();

// Empty if the device can be used. BackendOf takes no other.
std::string WhyUnavailable(DeviceIndex device);
const Backend& BackendOf(DeviceIndex device);

// The buffer itself if it is on that device, and else a copy there.
Buffer Transfer(const Buffer& buffer, DeviceIndex to);

// Summed over all devices.
BufferPool::Usage TotalUsage();

}  // namespace lull::kernels
