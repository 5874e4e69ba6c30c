#include <algorithm>
#include <chrono>
#include <functional>
#include <memory>
#include <mutex>
#include <utility>

#include "absl/container/fixed_array.h"
#include "graph/call.h"
#include "graph/cpu_tasks.h"
#include "graph/memo/recall.h"
#include "graph/settings.h"
#include "graph/stage.h"
#include "kernels/reserve.h"

namespace lull::graph {
namespace {

using kernels::Buffer;

// A few cache lines of operands, from another core.
constexpr double kHandoverNs = 300;

class CpuStage : CpuTasks {
 public:
  using CpuTasks::CpuTasks;

  RunResult Run(const RunRequest& request) const {
    const std::span<const Buffer> inputs = request.inputs;
    Timeline* const timeline = request.timeline;
    memo::Recall recall(units, request);
    std::vector<Buffer> fresh = Allocate(recall);
    const auto buffer_at = [&](size_t index) -> const Buffer& {
      return index < inputs.size() ? inputs[index] : fresh[index - inputs.size()];
    };
    RunResult result;
    result.outputs.reserve(table.output_buffers.size());
    for (const int32_t buffer : table.output_buffers) result.outputs.push_back(buffer_at(buffer));

    absl::FixedArray<std::byte*, 512> slots(table.slot_count);
    for (const auto [slot, buffer, offset] : table.places)
      slots[slot] = buffer_at(buffer).data() + offset;
    for (const auto& [task, slot] : optional) slots[slot] = nullptr;
    for (const memo::Recall::Given& given : recall.given())
      slots[given.write.slot] = given.buffer.data();
    std::vector<bool> skipped = recall.SkippedTasks();
    if (!optional.empty()) skipped.resize(kernels.size());
    for (const auto& [task, slot] : optional)
      skipped[task] = skipped[task] || slots[slot] == nullptr;
    const int64_t spared = std::ranges::count(skipped, true);
    result.kernels_run = std::ssize(kernels) - spared;

    std::byte* arena = fresh[0].data();
    const uint64_t* block = WriteArguments(request.arguments, arena);

    std::mutex mutex;
    std::atomic<bool> has_reported = false;
    const kernels::Frame frame{slots.data(), block,
                               [&](kernels::CheckFailure failure) {
                                 const std::lock_guard lock(mutex);
                                 result.answer.failed_checks.push_back(failure);
                                 has_reported = true;
                               },
                               &has_reported};
    if (timeline != nullptr) timeline->NoteMemory();
    std::vector<KernelTime> own_times(timeline != nullptr ? kernels.size() : 0);
    const auto run = [&](int32_t task) {
      if (spared > 0 && skipped[task]) return;
      std::byte* scratch = arena + table.scratch_offsets[task];
      if (timeline == nullptr) return kernels[task].run(frame, scratch);
      const auto start = std::chrono::steady_clock::now();
      kernels[task].run(frame, scratch);
      const std::chrono::duration<double, std::milli> time =
          std::chrono::steady_clock::now() - start;
      own_times[task] = {labels[task], start, time.count(), std::this_thread::get_id()};
    };
    // A request is met even by a plan that is all commit, such as one in-place update.
    if (cancel_requested ||
        !work.Run(std::cref(run), {.cancel = &cancel_requested, .handover_ns = kHandoverNs}))
      MeetCancelRequest();
    if (!result.answer.clean()) return {{}, std::move(result.answer), table.first_commit - spared};
    kernels::RequireReserve();
    for (const int32_t buffer : table.overwritten_buffers) inputs[buffer].MarkOverwritten();
    try {
      commit.Run([&](int32_t task) { run(table.first_commit + task); },
                 {.handover_ns = kHandoverNs});
    } catch (const std::exception& error) {
      // A MemoryError would invite another try, which would write twice.
      if (table.overwritten_buffers.empty()) throw;
      throw DeviceError(Text("an update has stopped part-way, so its variables must be restored: ",
                             error.what()));
    }
    recall.Finish(result);
    counters.elements_computed += spared == 0 ? elements : ElementsOf(labels, skipped);
    for (size_t task = 0; task < own_times.size(); ++task) {
      if (spared == 0 || !skipped[task]) timeline->kernels.push_back(std::move(own_times[task]));
    }
    return result;
  }

 private:
  // The arena, and the new outputs.
  std::vector<Buffer> Allocate(const memo::Recall& recall) const {
    std::vector<Buffer> fresh(1 + table.new_output_bytes.size());
    for (const auto& [write, buffer, is_new] : recall.given()) {
      if (write.output != kNone) fresh[table.output_buffers[write.output] - table.arena] = buffer;
    }
    for (size_t i = 0; i < fresh.size(); ++i) {
      if (!fresh[i]) fresh[i] = Buffer(i == 0 ? table.arena_bytes : table.new_output_bytes[i - 1]);
    }
    return fresh;
  }
};

}  // namespace

Stage BindToCpu(const Schedule& schedule, const Config& config) {
  return std::bind_front(&CpuStage::Run, std::make_shared<const CpuStage>(schedule, config));
}

}  // namespace lull::graph
