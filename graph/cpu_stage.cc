#include <algorithm>
#include <chrono>
#include <functional>
#include <memory>
#include <mutex>
#include <utility>

#include "absl/container/fixed_array.h"
#include "graph/call.h"
#include "graph/settings.h"
#include "graph/stage.h"
#include "kernels/cpu/backend.h"

namespace lull::graph {
namespace {

using kernels::Buffer;

constexpr int64_t kCacheLine = 64;

class CpuStage {
 public:
  CpuStage(const Schedule& schedule, const Config& config) {
    std::vector<kernels::Demand> demands;
    std::vector<double> costs;
    for (const Task& task : schedule.tasks) {
      labels_.push_back(schedule.LabelOf(kernels_.size()));
      const auto& kernel = kernels_.emplace_back(kernels::cpu::Bind(task.kernel, config.jit));
      demands.push_back({costs.emplace_back(kernel.cost_ns), kernel.scratch_bytes});
    }
    table_ = schedule.MakeTimetable(demands, kCacheLine);
    work_ = {std::span(costs).first(table_.first_commit), std::exchange(table_.work_edges, {})};
    commit_ = {std::span(costs).subspan(table_.first_commit),
               std::exchange(table_.commit_edges, {})};
  }

  RunResult Run(const RunRequest& request) const {
    const std::span<const Buffer> inputs = request.inputs;
    Timeline* const timeline = request.timeline;
    std::vector<Buffer> fresh;
    fresh.reserve(1 + table_.new_output_bytes.size());
    fresh.emplace_back(table_.arena_bytes);
    for (const int64_t bytes : table_.new_output_bytes) fresh.emplace_back(bytes);
    const auto buffer_at = [&](size_t index) -> const Buffer& {
      return index < inputs.size() ? inputs[index] : fresh[index - inputs.size()];
    };
    RunResult result{.kernels_run = std::ssize(kernels_)};
    result.outputs.reserve(table_.output_buffers.size());
    for (const int32_t buffer : table_.output_buffers) result.outputs.push_back(buffer_at(buffer));
    absl::FixedArray<std::byte*, 512> slots(table_.slot_count);
    for (const auto [slot, buffer, offset] : table_.places)
      slots[slot] = buffer_at(buffer).data() + offset;
    std::byte* arena = fresh[0].data();
    auto* block = reinterpret_cast<uint64_t*>(arena);
    std::ranges::copy(table_.constants, std::ranges::copy(request.arguments, block).out);

    std::mutex mutex;
    const kernels::Frame frame{slots.data(), block, [&](kernels::CheckFailure failure) {
                                 const std::lock_guard lock(mutex);
                                 result.answer.failed_checks.push_back(failure);
                               }};
    if (timeline != nullptr) timeline->NoteMemory();
    std::vector<KernelTime> own_times(timeline != nullptr ? kernels_.size() : 0);
    const auto run = [&](int32_t task) {
      std::byte* scratch = arena + table_.scratch_offsets[task];
      if (timeline == nullptr) return kernels_[task].run(frame, scratch);
      const auto start = std::chrono::steady_clock::now();
      kernels_[task].run(frame, scratch);
      const std::chrono::duration<double, std::milli> time =
          std::chrono::steady_clock::now() - start;
      own_times[task] = {labels_[task], start, time.count(), std::this_thread::get_id()};
    };
    // A request is met even by a plan that is all commit, such as one in-place update.
    if (cancel_requested || !work_.Run(std::cref(run), {.cancel = &cancel_requested}))
      MeetCancelRequest();
    if (!result.answer.clean()) return {{}, std::move(result.answer), table_.first_commit};
    for (const int32_t buffer : table_.overwritten_buffers) inputs[buffer].MarkOverwritten();
    commit_.Run([&](int32_t task) { run(table_.first_commit + task); });
    if (timeline != nullptr) std::ranges::move(own_times, std::back_inserter(timeline->kernels));
    return result;
  }

 private:
  std::vector<kernels::Executable> kernels_;
  std::vector<KernelLabel> labels_;
  kernels::Timetable table_;
  scheduler::TaskGraph work_, commit_;
};

}  // namespace

Stage BindToCpu(const Schedule& schedule, const Config& config) {
  return std::bind_front(&CpuStage::Run, std::make_shared<const CpuStage>(schedule, config));
}

}  // namespace lull::graph
