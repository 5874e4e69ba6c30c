#include <utility>

#include "graph/call.h"
#include "graph/settings.h"
#include "graph/stage.h"
#include "kernels/cuda/backend.h"

namespace lull::graph {

Stage BindToGpu(const Schedule& schedule, DeviceIndex gpu, const Config& config) {
  namespace cuda = kernels::cuda;
  std::vector<const kernels::Kernel*> descriptions;
  std::vector<KernelName> names;
  for (const Task& task : schedule.tasks) {
    descriptions.push_back(&task.kernel);
    names.push_back(schedule.NameOf(names.size()));
  }
  const std::vector<cuda::Bound> bound = cuda::Bind(gpu, descriptions, config.tf32);
  std::vector<kernels::Demand> demands;
  demands.reserve(bound.size());
  for (const cuda::Bound& kernel : bound) demands.push_back(kernel.demand);
  cuda::Sequence sequence =
      cuda::MakeSequence(gpu, schedule.MakeTimetable(demands, cuda::kArenaAlignment), bound);

  return [sequence = std::move(sequence), names = std::move(names)](const RunRequest& request) {
    if (cancel_requested) MeetCancelRequest();
    std::vector<double> ms(request.times != nullptr ? names.size() : 0);
    cuda::Enqueued run = sequence(request.inputs, request.arguments, request.after, ms);
    for (size_t i = 0; i < ms.size(); ++i) {
      request.times->push_back(
          {Text(names[i].op, " ", names[i].shape), ms[i], std::this_thread::get_id()});
    }
    RunResult result{.outputs = std::move(run.outputs), .kernels_run = std::ssize(names)};
    if (run.verdict != nullptr) result.late = {std::move(run.verdict)};
    return result;
  };
}

}  // namespace lull::graph
