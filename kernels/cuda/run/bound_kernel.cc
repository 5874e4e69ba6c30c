#include "kernels/cuda/run/bound_kernel.h"

#include <array>
#include <bit>
#include <numeric>
#include <utility>

#include "kernels/cuda/device/gpu.h"
#include "lull/errors.h"

namespace lull::kernels::cuda {
namespace {

template <class Description>
concept Lowerable = requires(const Description& kernel, Lowering& out) { Lower(kernel, out); };

template <class... Descriptions>
constexpr auto LowerableKinds(const std::variant<Descriptions...>* /*kernel*/) {
  return std::array{Lowerable<Descriptions>...};
}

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

bool CanLower(KernelKind kind) {
  return LowerableKinds(static_cast<const Kernel*>(nullptr))[static_cast<size_t>(kind)];
}

std::vector<Bound> BindKernels(Gpu& gpu, std::span<const Kernel* const> kernels, bool tf32) {
  const Gpu::Current current(gpu);
  std::vector<Bound> bound;
  std::vector<const Generated*> texts;
  std::vector<BoundKernel*> owners;
  for (const Kernel* kernel : kernels) {
    Lowering lowering{.gpu = &gpu, .tf32 = tf32};
    std::visit(
        [&](const auto& description) {
          if constexpr (Lowerable<decltype(description)>)
            Lower(description, lowering);
          else
            throw DeviceError("the CUDA back end has no such kernel");
        },
        *kernel);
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
  const std::vector<Compiled> functions = Compile(gpu, texts);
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

}  // namespace lull::kernels::cuda
