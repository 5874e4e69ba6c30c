// Chooses by the shape alone, so that a plan that is built again gives the same bits.
#include "kernels/cpu/convolution.h"

#include <utility>

#include "kernels/cpu/bind.h"
#include "kernels/cpu/gemm.h"
#include "scheduler/threads.h"

namespace lull::kernels::cpu {
namespace {

constexpr double kNsPerPatchElement = 0.7;
// A oneDNN primitive takes milliseconds to make.
constexpr double kMinDnnlNs = 200'000;

}  // namespace

Executable BindKernel(const ConvolutionKernel& kernel) {
  const auto& [down, across] = kernel.sweep;
  const double patch_elements =
      static_cast<double>(kernel.batch * kernel.groups * down.places * across.places) *
      static_cast<double>(kernel.in_channels * down.size * across.size);
  // A narrow product is bound by its loads instead.
  const double product_ns = NsPerMultiplyAdd(kernel.dtype) * patch_elements *
                            static_cast<double>(kernel.out_channels + 16);
  const double by_patches_ns = product_ns + kNsPerPatchElement * patch_elements;

  std::optional<Executable> executable;
  if (kernel.dtype == f32 && by_patches_ns >= kMinDnnlNs) {
    executable = DnnlConvolution(kernel, scheduler::LanesFor(product_ns));
  }
  const double cost_ns = executable ? product_ns : by_patches_ns;
  if (!executable) executable = PatchConvolution(kernel, scheduler::LanesFor(cost_ns));
  executable->cost_ns = cost_ns;
  return *std::move(executable);
}

}  // namespace lull::kernels::cpu
