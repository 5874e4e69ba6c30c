#include "kernels/cuda/backend.h"

#include <bit>
#include <numeric>
#include <utility>

#include "kernels/cuda/bound_kernel.h"
#include "kernels/cuda/counters.h"
#include "kernels/cuda/memory.h"
#include "lull/errors.h"

namespace lull::kernels::cuda {
namespace {

static_assert(kArenaAlignment == kAlignment);

// Rough, since it only decides which kernels share a stream.
constexpr double kLaunchNs = 2000;
constexpr double kNsPerBlock = 5;
constexpr double kNsPerLibraryByte = 0.002;

double CostOf(const Generated& kernel) {
  return kLaunchNs + kNsPerBlock * static_cast<double>(kernel.blocks);
}

double CostOf(const LibraryCall& call) {
  double ns = kLaunchNs;
  for (const auto& operand : call.operands)
    ns += kNsPerLibraryByte * static_cast<double>(operand.bytes);
  return ns;
}

}  // namespace

std::string WhyUnavailable(int gpu) try {
  TargetFor(Gpu::Get(gpu).architecture());
  return "";
} catch (const Error& error) {
  return error.what();
}

void Lower(const PackKernel& /*kernel*/, Lowering& /*out*/) {
  throw DeviceError("weights are packed only for the CPU");
}

void Lower(const HostKernel& /*kernel*/, Lowering& /*out*/) {
  throw DeviceError("a host function cannot run on a GPU");
}

std::vector<Bound> Bind(int gpu, std::span<const Kernel* const> kernels, bool tf32) {
  Gpu& target = Gpu::Get(gpu);
  const Gpu::Current current(target);
  std::vector<Bound> bound;
  std::vector<const Generated*> texts;
  std::vector<BoundKernel*> owners;
  for (const Kernel* kernel : kernels) {
    Lowering lowering{.gpu = &target, .tf32 = tf32};
    std::visit([&](const auto& description) { Lower(description, lowering); }, *kernel);
    const auto owner = std::make_shared<BoundKernel>(std::move(lowering.launches));
    if (const auto* check = std::get_if<CheckKernel>(kernel)) owner->check = check->check;
    double cost_ns = 0;
    for (const auto& launch : owner->launches) {
      cost_ns += std::visit([](const auto& either) { return CostOf(either); }, launch);
      if (const auto* text = std::get_if<Generated>(&launch)) {
        texts.push_back(text);
        owners.push_back(owner.get());
      }
    }
    bound.push_back({owner, {cost_ns, lowering.scratch_bytes}});
  }
  const std::vector<Compiled> functions = Compile(target, texts);
  for (size_t i = 0; i < functions.size(); ++i) owners[i]->functions.push_back(functions[i]);
  return bound;
}

int64_t AlignmentOf(const Address& address, int64_t bytes) {
  // One element may be an argument, which is aligned for nothing larger.
  const auto most = static_cast<int64_t>(bytes <= 8 ? std::bit_floor(uint64_t(bytes)) : kAlignment);
  int64_t alignment = std::gcd(most, address.offset);
  for (const auto [argument, stride] : address.terms) alignment = std::gcd(alignment, stride);
  return alignment;
}

void ClearCaches() {
  for (Gpu* gpu : Gpu::Started()) {
    const Gpu::Lock lock(*gpu);
    ReleaseCachedMemory(*gpu);
  }
  ForgetFunctions();
}

Counts CurrentCounts() {
  return {counters.compiled, counters.waits, counters.replays, counters.fallbacks};
}

}  // namespace lull::kernels::cuda
