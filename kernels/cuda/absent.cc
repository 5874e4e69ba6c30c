// The back end of a build without the CUDA toolkit. No tensor can be on a GPU in it.
#include <string>

#include "kernels/cuda/backend.h"
#include "lull/errors.h"

namespace lull::kernels::cuda {

std::string WhyUnavailable(int /*gpu*/) {
  return "this lull was built without the CUDA toolkit; build it with --repo_env=LULL_CUDA=1";
}

Buffer Transfer(const Buffer& /*buffer*/, DeviceIndex to) { throw DeviceError(WhyUnavailable(to)); }
void Await(const Buffer& /*buffer*/) {}

DeviceIndex GpuOf(const Buffer& /*buffer*/) { return kHost; }
Buffer AllocateOn(DeviceIndex gpu, int64_t /*bytes*/) { throw DeviceError(WhyUnavailable(gpu)); }
void Copy(const Buffer& /*to*/, int64_t /*to_at*/, const Buffer& /*from*/, int64_t /*from_at*/,
          int64_t /*bytes*/) {}
void ZeroFrom(const Buffer& /*buffer*/, int64_t /*first*/) {}

std::vector<Bound> Bind(int gpu, std::span<const Kernel* const> /*kernels*/, bool /*tf32*/) {
  throw DeviceError(WhyUnavailable(gpu));
}

Sequence MakeSequence(int gpu, const Timetable& /*timetable*/, std::span<const Bound> /*kernels*/) {
  throw DeviceError(WhyUnavailable(gpu));
}

BufferPool::Usage UsageOf(DeviceIndex /*gpu*/) { return {}; }
void ResetPeaks() {}
void SetMemoryLimit(int64_t /*bytes*/) {}
void ClearCaches() {}
Counts CurrentCounts() { return {}; }

}  // namespace lull::kernels::cuda
