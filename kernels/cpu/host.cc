// A user's own function, as a kernel.
#include <algorithm>
#include <bit>
#include <span>

#include "kernels/cpu/bind.h"

namespace lull::kernels::cpu {
namespace {

// Its cost is unknown. This much lets it run beside other work.
constexpr double kAssumedNs = 100'000;

}  // namespace

Executable BindKernel(const HostKernel& kernel) {
  const auto run = [kernel](const Frame& frame, std::byte*) {
    absl::InlinedVector<const std::byte*, 4> inputs;
    for (const Address& input : kernel.inputs) inputs.push_back(input.In(frame));
    const std::span out(kernel.out.In(frame), kernel.out_bytes);
    const auto* function =
        std::bit_cast<const HostFunction*>(frame.arguments[kernel.function_argument]);
    if ((*function)(inputs, out)) return;
    std::ranges::fill(out, std::byte{0});
    frame.report({kernel.check, 0});
  };
  return {run, kAssumedNs + static_cast<double>(kernel.out_bytes)};
}

}  // namespace lull::kernels::cpu
