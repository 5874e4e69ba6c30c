#include <algorithm>
#include <chrono>
#include <deque>
#include <functional>
#include <memory>
#include <mutex>
#include <utility>

#include "graph/memo/recall.h"
#include "graph/settings.h"
#include "graph/stage.h"
#include "kernels/cuda/backend.h"

namespace lull::graph {
namespace {

using Clock = std::chrono::steady_clock;
using kernels::Timetable;
namespace cuda = kernels::cuda;

// Each keeps CUDA graphs of its own.
constexpr size_t kMaxVariants = 8;

// With the memo's buffers as further inputs.
Timetable WithGiven(Timetable table, std::span<const memo::Recall::Given> given) {
  const int32_t first = table.arena;
  const auto shift = [&](int32_t& buffer) {
    if (buffer >= first) buffer += static_cast<int32_t>(given.size());
  };
  shift(table.arena);
  std::ranges::for_each(table.output_buffers, shift);
  for (Timetable::Place& place : table.places) shift(place.buffer);
  for (int32_t buffer = first; const auto& [write, unused, is_new] : given) {
    *std::ranges::lower_bound(table.places, write.slot, {}, &Timetable::Place::slot) = {write.slot,
                                                                                        buffer, 0};
    if (is_new) {
      table.overwritten_buffers.push_back(buffer);
      ++table.blank_buffers;
    }
    if (write.output != kNone) {
      const int32_t replaced = table.output_buffers[write.output];
      table.new_output_bytes[replaced - table.arena - 1] = 0;
      std::ranges::replace(table.output_buffers, replaced, buffer);
    }
    ++buffer;
  }
  return table;
}

class GpuStage {
 public:
  GpuStage(const Schedule& schedule, DeviceIndex gpu, const Config& config) : gpu_(gpu) {
    std::vector<const kernels::Kernel*> descriptions;
    for (const Task& task : schedule.tasks) {
      descriptions.push_back(&task.kernel);
      labels_.push_back(schedule.LabelOf(labels_.size()));
    }
    bound_ = cuda::Bind(gpu, descriptions, config.tf32);
    std::vector<kernels::Demand> demands;
    demands.reserve(bound_.size());
    for (const cuda::Bound& kernel : bound_) demands.push_back(kernel.demand);
    table_ = schedule.MakeTimetable(demands, cuda::kArenaAlignment);
    units_ = memo::FindUnits(schedule, demands, gpu, config);
    whole_ = cuda::MakeSequence(gpu, table_, bound_);
  }

  RunResult Run(const RunRequest& request) {
    if (cancel_requested) MeetCancelRequest();
    memo::Recall recall(units_, request);
    const std::vector<bool> skipped = recall.SkippedTasks();
    Timeline* const timeline = request.timeline;
    std::vector<cuda::LaunchTime> times(timeline != nullptr ? labels_.size() : 0);
    const auto sent = timeline != nullptr ? Clock::now() : Clock::time_point();
    cuda::Enqueued run;
    if (recall.actions().empty()) {
      run = whole_(request.inputs, request.arguments, request.after, times);
    } else {
      std::vector<kernels::Buffer> inputs(request.inputs.begin(), request.inputs.end());
      for (const memo::Recall::Given& given : recall.given()) inputs.push_back(given.buffer);
      run = VariantFor(recall, skipped)(inputs, request.arguments, request.after, times);
    }
    if (timeline != nullptr) timeline->NoteMemory(table_.arena_bytes);
    for (size_t i = 0; i < times.size(); ++i) {
      if (!skipped.empty() && skipped[i]) continue;
      const auto delay = std::chrono::round<Clock::duration>(
          std::chrono::duration<double, std::milli>(times[i].start_ms));
      timeline->kernels.push_back({labels_[i], sent + delay, times[i].ms,
                                   std::this_thread::get_id(), gpu_, times[i].stream});
    }
    RunResult result{.outputs = std::move(run.outputs),
                     .kernels_run = std::ssize(labels_) - std::ranges::count(skipped, true)};
    if (run.verdict != nullptr) result.late = {std::move(run.verdict)};
    recall.Finish(result);
    counters.elements_computed += ElementsOf(labels_, skipped);
    return result;
  }

 private:
  struct Variant {
    std::vector<memo::Action> actions;
    cuda::Sequence sequence;
  };

  cuda::Sequence VariantFor(const memo::Recall& recall, const std::vector<bool>& skipped) {
    const std::lock_guard lock(mutex_);
    const auto found = std::ranges::find(variants_, recall.actions(), &Variant::actions);
    if (found != variants_.end()) {
      std::rotate(variants_.begin(), found, found + 1);
      return variants_.front().sequence;
    }
    std::vector<cuda::Bound> kernels = bound_;
    for (size_t task = 0; task < kernels.size(); ++task) {
      if (skipped[task]) kernels[task] = {};
    }
    variants_.push_front(
        {recall.actions(), cuda::MakeSequence(gpu_, WithGiven(table_, recall.given()), kernels)});
    if (variants_.size() > kMaxVariants) variants_.pop_back();
    return variants_.front().sequence;
  }

  const DeviceIndex gpu_;
  std::vector<KernelLabel> labels_;
  std::vector<cuda::Bound> bound_;
  Timetable table_;
  memo::Units units_;
  cuda::Sequence whole_;
  std::mutex mutex_;
  std::deque<Variant> variants_;  // Without what the memo spares. The most recent first.
};

}  // namespace

Stage BindToGpu(const Schedule& schedule, DeviceIndex gpu, const Config& config) {
  return std::bind_front(&GpuStage::Run, std::make_shared<GpuStage>(schedule, gpu, config));
}

}  // namespace lull::graph
