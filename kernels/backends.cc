#include "kernels/backends.h"

#include <array>

#include "kernels/cpu/backend.h"
#include "kernels/cuda/backend.h"

namespace lull::kernels {

std::span<const Backend* const> AllBackends() {
  static const std::array all = {&cpu::TheBackend(), cuda::TheBackend()};
  return std::span(all).first(all[1] != nullptr ? 2 : 1);
}

std::string WhyUnavailable(DeviceIndex device) {
  if (device != kHost && cuda::TheBackend() == nullptr)
    return "this lull was built without the CUDA toolkit; build it with --repo_env=LULL_CUDA=1";
  return BackendOf(device).WhyUnavailable(device);
}

const Backend& BackendOf(DeviceIndex device) {
  return device == kHost ? cpu::TheBackend() : *cuda::TheBackend();
}

Buffer Transfer(const Buffer& buffer, DeviceIndex to) {
  if (buffer.device() == to) return buffer;
  return BackendOf(to != kHost ? to : buffer.device()).Transfer(buffer, to);
}

BufferPool::Usage TotalUsage() {
  BufferPool::Usage total{};
  for (const Backend* backend : AllBackends()) total += backend->UsageOf(std::nullopt);
  return total;
}

}  // namespace lull::kernels
