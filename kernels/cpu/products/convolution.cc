// Chooses by the shape alone, so that a plan that is built again gives the same bits.
#include "kernels/cpu/products/convolution.h"

#include <utility>

#include "kernels/cpu/bind.h"
#include "kernels/cpu/products/gemm.h"
#include "scheduler/threads.h"

namespace lull::kernels::cpu {
namespace {

constexpr double kNsPerPatchElement = 0.7;
// A oneDNN primitive takes milliseconds to make.
constexpr double kMinDnnlNs = 200'000;

struct Costs {
  explicit Costs(const ConvolutionKernel& kernel) {
    const auto& [down, across] = kernel.sweep;
    const double patch_elements =
        static_cast<double>(kernel.batch * kernel.groups * down.places * across.places) *
        static_cast<double>(kernel.in_channels * down.size * across.size);
    // A narrow product is bound by its loads instead.
    product_ns = NsPerMultiplyAdd(kernel.dtype) * patch_elements *
                 static_cast<double>(kernel.out_channels + 16);
    by_patches_ns = product_ns + kNsPerPatchElement * patch_elements;
    suits_dnnl = kernel.dtype == f32 && by_patches_ns >= kMinDnnlNs;
  }

  double product_ns, by_patches_ns;
  bool suits_dnnl;
};

}  // namespace

std::optional<PackKernel> PackingFor(const ConvolutionKernel& kernel) {
  const Costs costs(kernel);
  if (!costs.suits_dnnl || kernel.result == ConvolutionKernel::kWeights) return std::nullopt;
  return DnnlPacking(kernel, scheduler::WorkersFor(costs.product_ns));
}

Executable BindKernel(const ConvolutionKernel& kernel) {
  const Costs costs(kernel);
  std::optional<Executable> executable;
  const int workers = scheduler::WorkersFor(costs.product_ns);
  if (costs.suits_dnnl) executable = PanelConvolution(kernel, workers);
  if (costs.suits_dnnl && !executable) executable = DnnlConvolution(kernel, workers);
  const double cost_ns = executable ? costs.product_ns : costs.by_patches_ns;
  if (!executable) executable = PatchConvolution(kernel, scheduler::WorkersFor(cost_ns));
  executable->cost_ns = cost_ns;
  return *std::move(executable);
}

}  // namespace lull::kernels::cpu
