// A plan that spans devices: its stages, and the copies between them.
#include <algorithm>
#include <functional>
#include <memory>
#include <ranges>
#include <utility>
#include <vector>

#include "graph/passes/split_devices.h"
#include "graph/stage.h"
#include "kernels/cuda/backend.h"

namespace lull::graph {
namespace {

using kernels::Buffer;

// A GPU's stage returns once it is enqueued, so it runs beside the stages that follow it.
class DevicePlan {
 public:
  DevicePlan(const Program& program, const Config& config) : split_(SplitDevices(program)) {
    for (DeviceSplit::Part& part : split_.parts) {
      overwrites_ = std::ranges::count(part.program.overwritable, 1) > 0;
      communicates_.push_back(
          std::ranges::count(part.program.instructions, Op::kCollective, &Instruction::op) > 0);
      const Schedule schedule(std::exchange(part.program, {}), part.device, config.fuse);
      stages_.push_back(part.device == kHost ? BindToCpu(schedule, config)
                                             : BindToGpu(schedule, part.device, config));
    }
    FindLastUses();
  }

  RunResult Run(RunRequest request) const {
    if (request.after != nullptr && !EndsOn(request.after->gpu())) {
      if (!std::exchange(request.after, nullptr)->Wait().clean())
        return {.answer = {.skipped = true}};
    }
    std::vector<Buffer> values(request.inputs.begin(), request.inputs.end());
    values.resize(split_.value_count);
    RunResult result;
    for (size_t i = 0; i < stages_.size() && result.answer.clean(); ++i) {
      const DeviceSplit::Part& part = split_.parts[i];
      std::vector<Buffer> own;
      own.reserve(part.inputs.size());
      for (const int32_t value : part.inputs) own.push_back(Fetch(values, value));
      const bool commits = overwrites_ && i + 1 == stages_.size();
      if (commits) TransferRest(values);
      if (commits || communicates_[i]) result.CollectLate();
      if (!result.answer.clean()) break;
      request.inputs = own;
      RunResult ran = stages_[i](request);
      result.kernels_run += ran.kernels_run;
      result.answer = std::move(ran.answer);
      std::ranges::move(ran.late, std::back_inserter(result.late));
      for (size_t j = 0; j < ran.outputs.size(); ++j)
        values[part.outputs[j]] = std::move(ran.outputs[j]);
      for (const int32_t value : dying_[i]) values[value] = {};
    }
    if (result.answer.clean()) {
      for (const int32_t value : split_.outputs) result.outputs.push_back(Fetch(values, value));
    } else if (request.after != nullptr) {
      result.answer.skipped = !request.after->Wait().clean();
    }
    return result;
  }

 private:
  // Whether only the last stage touches a GPU's values, and that GPU alone can stop what follows.
  bool EndsOn(DeviceIndex gpu) const {
    const auto on_host = [](const auto& step) { return step.device == kHost; };
    const auto elsewhere = [gpu](const DeviceSplit::Transfer& copy) { return copy.device != gpu; };
    const std::span parts(split_.parts);
    return !parts.empty() && parts.back().device == gpu &&
           std::ranges::all_of(parts.first(parts.size() - 1), on_host) &&
           std::ranges::none_of(split_.transfers, elsewhere);
  }

  // As late as it can be, since a copy to the host waits.
  const Buffer& Fetch(std::vector<Buffer>& values, int32_t value) const {
    std::vector<const DeviceSplit::Transfer*> route;
    for (int32_t at = value; !values[at]; at = route.back()->from) {
      route.push_back(
          &*std::ranges::lower_bound(split_.transfers, at, {}, &DeviceSplit::Transfer::to));
    }
    for (; !route.empty(); route.pop_back()) {
      const auto [from, to, device] = *route.back();
      values[to] = kernels::cuda::Transfer(values[from], device);
    }
    return values[value];
  }

  void TransferRest(std::vector<Buffer>& values) const {
    for (const DeviceSplit::Transfer& transfer : split_.transfers) {
      if (last_uses_[transfer.to] + 1 >= stages_.size()) Fetch(values, transfer.to);
    }
  }

  void FindLastUses() {
    last_uses_.resize(split_.value_count);
    for (size_t i = 0; i < stages_.size(); ++i) {
      for (const int32_t value : split_.parts[i].outputs) last_uses_[value] = i;
      for (const int32_t value : split_.parts[i].inputs) last_uses_[value] = i;
    }
    for (const int32_t value : split_.outputs) last_uses_[value] = stages_.size();
    for (const auto [from, to, device] : split_.transfers | std::views::reverse)
      last_uses_[from] = std::max(last_uses_[from], last_uses_[to]);
    dying_.resize(stages_.size() + 1);
    for (int32_t value = 0; value < split_.value_count; ++value)
      dying_[last_uses_[value]].push_back(value);
  }

  DeviceSplit split_;
  std::vector<Stage> stages_;
  std::vector<size_t> last_uses_;            // The last stage that needs each value.
  std::vector<std::vector<int32_t>> dying_;  // Those values, by stage.
  std::vector<bool> communicates_;           // Of each stage.
  bool overwrites_ = false;                  // Whether the last stage may.
};

}  // namespace

void Timeline::NoteMemory(int64_t extra_bytes) {
  const int64_t in_use = kernels::BufferPool::usage().bytes + kernels::cuda::UsageOf(kHost).bytes;
  peak_bytes = std::max(peak_bytes, in_use + extra_bytes);
}

Stage BindToDevices(const Program& program, const Config& config) {
  return std::bind_front(&DevicePlan::Run, std::make_shared<const DevicePlan>(program, config));
}

}  // namespace lull::graph
