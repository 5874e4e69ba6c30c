#include <algorithm>

#include "kernels/cpu/bind.h"
#include "kernels/cpu/products/convolution.h"
#include "kernels/cpu/products/gemm.h"
#include "kernels/cpu/ranges.h"

namespace lull::kernels::cpu {

Executable BindKernel(const PackKernel& kernel) {
  constexpr double kNsPerByte = 0.1;
  const double cost_ns = kNsPerByte * static_cast<double>(kernel.bytes);
  if (!kernel.format.empty()) {
    Executable executable = DnnlPack(kernel, scheduler::WorkersFor(cost_ns));
    executable.cost_ns = cost_ns;
    return executable;
  }
  const Panels panels = PanelsOf(kernel.weights.dtype);
  const int64_t count = DivideRoundingUp(kernel.dims[1], panels.width);
  const auto body = [kernel, panels, count](const Frame& frame, int64_t begin, int64_t end) {
    const int64_t first = begin * panels.width;
    panels.pack(MatrixAt(kernel.weights, frame, {}, 0, 0, first), kernel.dims[0],
                std::min(end * panels.width, kernel.dims[1]) - first,
                kernel.out.In(frame) + begin * (kernel.bytes / count));
  };
  return OverRanges(count, cost_ns / static_cast<double>(count), body);
}

}  // namespace lull::kernels::cpu
