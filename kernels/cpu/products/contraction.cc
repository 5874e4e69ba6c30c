// Runs the parts of one or more products on the workers.
#include <algorithm>
#include <functional>
#include <utility>
#include <vector>

#include "absl/container/fixed_array.h"
#include "kernels/cpu/bind.h"
#include "kernels/cpu/products/convolution.h"
#include "kernels/cpu/products/tiled_product.h"
#include "scheduler/threads.h"

namespace lull::kernels::cpu {

Executable BindKernel(const ContractionKernel& kernel, bool jit) {
  if (!kernel.passed_slots.empty()) return BindChain(kernel, jit);
  Executable executable;
  std::vector<TiledProduct> products;
  std::vector<int64_t> ends;  // Of each one's parts.
  int64_t worker_bytes = 0;
  for (const Contraction& contraction : kernel.contractions) {
    const TiledProduct& product = products.emplace_back(contraction, jit, executable.scratch_bytes);
    ends.push_back((ends.empty() ? 0 : ends.back()) + product.parts());
    executable.cost_ns += product.cost_ns();
    worker_bytes = std::max(worker_bytes, product.worker_bytes());
  }
  const int workers = scheduler::WorkersFor(executable.cost_ns);
  const int64_t workers_at = executable.scratch_bytes;
  executable.scratch_bytes += workers * worker_bytes;
  executable.run = [=, products = std::move(products)](const Frame& frame, std::byte* scratch) {
    struct alignas(64) Worker {
      size_t product = 0;
      Workspace::Contents contents;
    };
    absl::FixedArray<Worker, 8> states(workers);
    const auto run_part = [&](int64_t part, int worker) {
      const auto number = static_cast<size_t>(std::ranges::upper_bound(ends, part) - ends.begin());
      if (states[worker].product != number) states[worker] = {number};
      products[number].RunPart(part - (number > 0 ? ends[number - 1] : 0),
                               {frame, scratch, scratch + workers_at + worker * worker_bytes},
                               states[worker].contents);
    };
    ends.back() == 1 ? run_part(0, 0)
                     : scheduler::ParallelFor(ends.back(), workers, std::cref(run_part));
    for (const TiledProduct& product : products)
      product.Finish(frame, scratch, scratch + workers_at, worker_bytes);
  };
  return executable;
}

Executable BindKernel(const MatmulKernel& kernel, bool jit) {
  return BindKernel(ContractionKernel{{{kernel}}}, jit);
}

Executable BindKernel(const ConvolutionKernel& kernel, bool jit) {
  return BindKernel(ContractionKernel{{{kernel}}}, jit);
}

}  // namespace lull::kernels::cpu
