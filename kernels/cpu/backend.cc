#include "kernels/cpu/backend.h"

#include <variant>

#include "kernels/cpu/bind.h"

namespace lull::kernels::cpu {

Executable Bind(const Kernel& kernel, bool jit) {
  return std::visit(
      [jit](const auto& description) {
        if constexpr (requires { BindKernel(description, jit); }) {
          return BindKernel(description, jit);
        } else {
          return BindKernel(description);
        }
      },
      kernel);
}

}  // namespace lull::kernels::cpu
