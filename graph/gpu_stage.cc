#include <chrono>
#include <utility>

#include "graph/call.h"
#include "graph/settings.h"
#include "graph/stage.h"
#include "kernels/cuda/backend.h"

namespace lull::graph {

using Clock = std::chrono::steady_clock;

Stage BindToGpu(const Schedule& schedule, DeviceIndex gpu, const Config& config) {
  namespace cuda = kernels::cuda;
  std::vector<const kernels::Kernel*> descriptions;
  std::vector<KernelLabel> labels;
  for (const Task& task : schedule.tasks) {
    descriptions.push_back(&task.kernel);
    labels.push_back(schedule.LabelOf(labels.size()));
  }
  const std::vector<cuda::Bound> bound = cuda::Bind(gpu, descriptions, config.tf32);
  std::vector<kernels::Demand> demands;
  demands.reserve(bound.size());
  for (const cuda::Bound& kernel : bound) demands.push_back(kernel.demand);
  const kernels::Timetable table = schedule.MakeTimetable(demands, cuda::kArenaAlignment);

  return [gpu, arena_bytes = table.arena_bytes, sequence = cuda::MakeSequence(gpu, table, bound),
          labels = std::move(labels)](const RunRequest& request) {
    if (cancel_requested) MeetCancelRequest();
    Timeline* const timeline = request.timeline;
    std::vector<cuda::LaunchTime> times(timeline != nullptr ? labels.size() : 0);
    const auto sent = timeline != nullptr ? Clock::now() : Clock::time_point();
    cuda::Enqueued run = sequence(request.inputs, request.arguments, request.after, times);
    if (timeline != nullptr) timeline->NoteMemory(arena_bytes);
    for (size_t i = 0; i < times.size(); ++i) {
      const auto delay = std::chrono::round<Clock::duration>(
          std::chrono::duration<double, std::milli>(times[i].start_ms));
      timeline->kernels.push_back(
          {labels[i], sent + delay, times[i].ms, std::this_thread::get_id(), gpu, times[i].stream});
    }
    RunResult result{.outputs = std::move(run.outputs), .kernels_run = std::ssize(labels)};
    if (run.verdict != nullptr) result.late = {std::move(run.verdict)};
    return result;
  };
}

}  // namespace lull::graph
