#include "kernels/cpu/backend.h"

#include <cstring>
#include <memory>
#include <utility>
#include <variant>

#include "kernels/cpu/bind.h"
#include "kernels/cpu/products/epilogue.h"
#include "kernels/cpu/sequence.h"

namespace lull::kernels::cpu {

// Outside any unnamed namespace, where its declaration names the overload that a kernel's file has.
template <class Description>
Executable BindWithoutJit(const Description& description) {
  Executable BindKernel(const Description&);
  return BindKernel(description);
}

Executable Bind(const Kernel& kernel, bool jit) {
  return std::visit(
      [jit](const auto& description) {
        if constexpr (requires { BindKernel(description, jit); }) {
          return BindKernel(description, jit);
        } else {
          return BindWithoutJit(description);
        }
      },
      kernel);
}

namespace {

class CpuBackend final : public Backend {
 public:
  Traits traits() const override {
    return {.computes_slowly = true,
            .has_own_products = true,
            .launches_grids = false,
            .memo_entry_ns = 1000};
  }
  std::string WhyUnavailable(DeviceIndex /*device*/) const override { return ""; }

  bool Supports(KernelKind /*kind*/) const override { return true; }
  std::optional<Contraction> Joined(Contraction contraction) const override {
    return OverTiles(std::move(contraction));
  }
  std::unique_ptr<Sequence> Bind(DeviceIndex /*device*/, std::span<const Kernel* const> kernels,
                                 BindOptions options, MakeTimetable place) const override {
    return std::make_unique<HostSequence>(kernels, options.jit, place);
  }

  Buffer Allocate(DeviceIndex /*device*/, int64_t bytes) const override { return Buffer(bytes); }
  void Copy(const Buffer& to, int64_t to_at, const Buffer& from, int64_t from_at,
            int64_t bytes) const override {
    std::memcpy(to.data() + to_at, from.data() + from_at, bytes);
  }
  void ZeroFrom(const Buffer& buffer, int64_t first) const override {
    std::memset(buffer.data() + first, 0, buffer.bytes() - first);
  }
  Buffer Transfer(const Buffer& buffer, DeviceIndex /*to*/) const override { return buffer; }
  void Await(const Buffer& /*buffer*/) const override {}

  BufferPool::Usage UsageOf(std::optional<DeviceIndex> /*device*/) const override {
    return BufferPool::usage();
  }
  void ResetPeaks() const override { BufferPool::ResetPeak(); }
  void SetMemoryLimit(int64_t bytes) const override { BufferPool::SetLimit(bytes); }
  void ReleasePool() const override { BufferPool::Clear(); }
  void ClearCaches() const override {
    ClearCodeCache();
    ReleasePool();
  }
  Counts counts() const override { return {.compiled = CompiledCount()}; }
};

}  // namespace

const Backend& TheBackend() {
  static const Backend& backend = *new CpuBackend;
  return backend;
}

}  // namespace lull::kernels::cpu
