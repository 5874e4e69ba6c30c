// A GPU's memory, and pinned memory on the host.
//
// The pool is ordered by the first stream: a freed range may be handed out at once, since the work
// that then uses it comes later on that stream than all that used it before.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

#include "kernels/cuda/device/gpu.h"
#include "kernels/memory/buffer.h"

namespace lull::kernels::cuda {

class Allocation final : public DeviceMemory {
 public:
  Allocation(Gpu& owner, std::byte* data, int64_t bytes) : gpu(owner), data_(data), bytes_(bytes) {}
  Allocation(const Allocation&) = delete;
  Allocation& operator=(const Allocation&) = delete;
  ~Allocation() override;

  DeviceIndex device() const override { return static_cast<DeviceIndex>(gpu.index()); }

  Gpu& gpu;
  // Follows the work that wrote it. Null if it is empty.
  std::shared_ptr<const Mark> written;
  // The word of that mark's report that has a copy of it, or -1.
  int mirror = -1;

 private:
  std::byte* data_;
  int64_t bytes_;
};

inline Allocation& AllocationOf(const Buffer& buffer) {
  return static_cast<Allocation&>(*buffer.device_memory());
}

// These need a Gpu::Lock, and throw MemoryError once freeing the cache has not helped.
// With `idle`, no work in flight uses the range, so any stream may write it.
Buffer Allocate(Gpu& gpu, int64_t bytes, bool idle = false);
// Straight from the driver, and in no count. The caller frees it.
CUdeviceptr AllocateUnpooled(Gpu& gpu, int64_t bytes);
// One range that all runs share for their temporaries, so that recorded addresses stay true. It is
// the caller's until the Lock ends or something else is allocated.
std::byte* Workspace(Gpu& gpu, int64_t bytes);
// Kernels can reach it at the same address. Keep it in a Mark while they may.
std::shared_ptr<std::byte> Pinned(Gpu& gpu, int64_t bytes);
// Waits for the work in flight, and returns all that is free to the driver.
void ReleaseCachedMemory(Gpu& gpu);

// What one GPU uses, or with kHost, all that have been started.
BufferPool::Usage UsageOf(DeviceIndex gpu);
void ResetPeaks();
void SetMemoryLimit(int64_t bytes);

}  // namespace lull::kernels::cuda
