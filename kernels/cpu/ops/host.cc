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
    const auto* function =
        std::bit_cast<const HostFunction*>(frame.arguments[kernel.function_argument]);
    const std::span out(kernel.out.In(frame), Product(kernel.batch) * kernel.out_bytes);
    for (int64_t element = 0; element < Product(kernel.batch); ++element) {
      absl::InlinedVector<const std::byte*, 4> inputs;
      for (const auto& [address, strides] : kernel.inputs) {
        const std::byte*& input = inputs.emplace_back(address.In(frame));
        for (int64_t axis = std::ssize(strides), rest = element; axis-- > 0;
             rest /= kernel.batch[axis]) {
          input += rest % kernel.batch[axis] * strides[axis];
        }
      }
      if ((*function)(inputs, out.subspan(element * kernel.out_bytes, kernel.out_bytes))) continue;
      std::ranges::fill(out, std::byte{0});
      return frame.report({kernel.check, 0});
    }
  };
  return {run, kAssumedNs + static_cast<double>(Product(kernel.batch) * kernel.out_bytes)};
}

}  // namespace lull::kernels::cpu
