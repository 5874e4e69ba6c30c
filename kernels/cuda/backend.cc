#include "kernels/cuda/backend.h"

#include <memory>
#include <utility>

#include "kernels/cuda/device/counters.h"
#include "kernels/cuda/device/memory.h"
#include "kernels/cuda/device/transfer.h"
#include "kernels/cuda/products/contraction.h"
#include "kernels/cuda/run/sequence.h"
#include "lull/errors.h"

namespace lull::kernels::cuda {
namespace {

class CudaBackend final : public Backend {
 public:
  // Each choice of values from the memo has a CUDA graph of its own.
  Traits traits() const override {
    return {.computes_slowly = false,
            .has_own_products = false,
            .launches_grids = true,
            .memo_entry_ns = 4000};
  }
  std::string WhyUnavailable(DeviceIndex device) const override try {
    TargetFor(Gpu::Get(device).architecture());
    return "";
  } catch (const Error& error) {
    return error.what();
  }

  bool Supports(KernelKind kind) const override { return CanLower(kind); }
  std::optional<Contraction> Joined(Contraction contraction) const override {
    return SuitsLibrary(contraction) ? std::optional(std::move(contraction)) : std::nullopt;
  }
  std::unique_ptr<Sequence> Bind(DeviceIndex device, std::span<const Kernel* const> kernels,
                                 BindOptions options, MakeTimetable place) const override {
    Gpu& gpu = Gpu::Get(device);
    std::vector<Bound> bound = BindKernels(gpu, kernels, options.tf32);
    std::vector<Demand> demands;
    demands.reserve(bound.size());
    for (const Bound& kernel : bound) demands.push_back(kernel.demand);
    return MakeSequence(gpu, place(demands, kAlignment), std::move(bound));
  }

  Buffer Allocate(DeviceIndex device, int64_t bytes) const override {
    return AllocateOn(device, bytes);
  }
  void Copy(const Buffer& to, int64_t to_at, const Buffer& from, int64_t from_at,
            int64_t bytes) const override {
    cuda::Copy(to, to_at, from, from_at, bytes);
  }
  void ZeroFrom(const Buffer& buffer, int64_t first) const override {
    cuda::ZeroFrom(buffer, first);
  }
  Buffer Transfer(const Buffer& buffer, DeviceIndex to) const override {
    return cuda::Transfer(buffer, to);
  }
  void Await(const Buffer& buffer) const override { cuda::Await(buffer); }

  BufferPool::Usage UsageOf(std::optional<DeviceIndex> device) const override {
    return cuda::UsageOf(device.value_or(kHost));
  }
  void ResetPeaks() const override { cuda::ResetPeaks(); }
  void SetMemoryLimit(int64_t bytes) const override { cuda::SetMemoryLimit(bytes); }
  void ReleasePool() const override {
    for (Gpu* gpu : Gpu::Started()) {
      const Gpu::Lock lock(*gpu);
      ReleaseCachedMemory(*gpu);
    }
  }
  void ClearCaches() const override {
    ReleasePool();
    ForgetFunctions();
  }
  Counts counts() const override {
    return {counters.compiled, counters.waits, counters.replays, counters.fallbacks};
  }
};

}  // namespace

const Backend* TheBackend() {
  static const Backend* const backend = new CudaBackend;
  return backend;
}

}  // namespace lull::kernels::cuda
