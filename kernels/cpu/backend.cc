#include "kernels/cpu/backend.h"

#include <concepts>
#include <variant>

#include "kernels/cpu/bind.h"

namespace lull::kernels::cpu {

Executable Bind(const Kernel& kernel, bool jit) {
  return std::visit(
      [jit]<class Description>(const Description& description) {
        if constexpr (std::same_as<Description, FusedKernel>) {
          return BindKernel(description, jit);
        } else {
          return BindKernel(description);
        }
      },
      kernel);
}

}  // namespace lull::kernels::cpu
