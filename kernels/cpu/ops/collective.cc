#include "kernels/cpu/bind.h"
#include "kernels/ir/dtype.h"
#include "kernels/job.h"

namespace lull::kernels::cpu {

// It blocks its thread, while the scheduler's others go on with the plan.
Executable BindKernel(const CollectiveKernel& kernel) {
  constexpr double kLatencyNs = 20'000, kNsPerByte = 0.5;
  const auto run = [kernel](const Frame& frame, std::byte*) {
    if (*frame.has_reported) SpoilJob();
    if (BeginCollective(kernel, /*on_gpu=*/false))
      RunExchange(ExchangeOf(kernel, kernel.values.In(frame), kernel.out.In(frame)));
  };
  return {run, kLatencyNs +
                   kNsPerByte * static_cast<double>(Product(kernel.dims) * SizeOf(kernel.dtype))};
}

}  // namespace lull::kernels::cpu
