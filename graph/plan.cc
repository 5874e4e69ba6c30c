#include "graph/plan.h"

#include <algorithm>
#include <functional>
#include <memory>
#include <utility>

#include "graph/call.h"
#include "graph/loops/cut.h"
#include "graph/loops/plan.h"
#include "graph/memo/recall.h"
#include "graph/passes/split_devices.h"
#include "kernels/cuda/backend.h"

namespace lull::graph {
namespace {

using kernels::Buffer;

Program Expanded(const Program& captured, const Config& config) {
  std::optional<Program> rewritten = PoolFirst(captured);
  const auto current = [&]() -> const Program& { return rewritten ? *rewritten : captured; };
  if (captured.batches && config.auto_batch) {
    if (std::optional<Program> batched = AutoBatch(current())) rewritten = std::move(batched);
  } else if (captured.batches) {
    rewritten.emplace(Program(current())).batches = false;
  }
  return InlineBodies(Expand(current()));
}

std::string ExplainStage(Program program, DeviceIndex device, const std::string& prefix,
                         const Config& config, Foresight& known) {
  const Schedule schedule(std::move(program), device, config.fuse);
  if (!known.arguments) return schedule.Explain(prefix, {});
  const memo::Units units = memo::FindUnits(schedule, {}, device, config);
  const auto recall = memo::Recall::Preview(units, {known.inputs, *known.arguments});
  const Layout& layout = schedule.layout;
  for (const Id output : layout.program.outputs) {
    const Id slot = layout.SlotOf(output);
    const int32_t input = layout.program.instructions[slot].input;
    known.outputs.push_back(input != kNone ? known.inputs[input] : Buffer());
    for (const memo::Recall::Given& given : recall.given()) {
      if (given.write.slot == slot) known.outputs.back() = given.buffer;
    }
  }
  return schedule.Explain(prefix, recall.SkippedTasks());
}

// A GPU's stage returns once it is enqueued, so it runs beside the stages that follow it.
class DevicePlan {
 public:
  DevicePlan(const Program& program, const Config& config) : split_(SplitDevices(program)) {
    for (DeviceSplit::Part& part : split_.parts) {
      overwrites_ = std::ranges::count(part.program.overwritable, 1) > 0;
      const Schedule schedule(std::exchange(part.program, {}), part.device, config.fuse);
      stages_.push_back(part.device == kHost ? BindToCpu(schedule, config)
                                             : BindToGpu(schedule, part.device, config));
    }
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
      if (overwrites_ && i + 1 == stages_.size()) {
        TransferAll(values);
        result.CollectLate();
        if (!result.answer.clean()) break;
      }
      request.inputs = own;
      RunResult ran = stages_[i](request);
      result.kernels_run += ran.kernels_run;
      result.answer = std::move(ran.answer);
      std::ranges::move(ran.late, std::back_inserter(result.late));
      for (size_t j = 0; j < ran.outputs.size(); ++j)
        values[part.outputs[j]] = std::move(ran.outputs[j]);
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

  void TransferAll(std::vector<Buffer>& values) const {
    for (const DeviceSplit::Transfer& transfer : split_.transfers) Fetch(values, transfer.to);
  }

  DeviceSplit split_;
  std::vector<Stage> stages_;
  bool overwrites_ = false;  // Whether the last stage may.
};

}  // namespace

void Timeline::NoteMemory(int64_t extra_bytes) {
  const int64_t in_use = kernels::BufferPool::usage().bytes + kernels::cuda::UsageOf(kHost).bytes;
  peak_bytes = std::max(peak_bytes, in_use + extra_bytes);
}

Program Optimize(const Program& program) {
  return PickCheckpoints(DelayDraws(CheckMarks(Simplify(program))));
}

Plan MakePlan(const Program& program, const Config& config) {
  return program.loop ? PlanLoop(program, config) : PlanExpanded(Expanded(program, config), config);
}

Plan PlanExpanded(const Program& program, const Config& config) {
  if (HasLoops(program)) return PlanPieces(program, config);
  Program plain = Optimize(program);
  if (!UsesGpu(plain)) return BindToCpu(Schedule(std::move(plain), kHost, config.fuse), config);
  return std::bind_front(&DevicePlan::Run, std::make_shared<const DevicePlan>(plain, config));
}

std::string Explain(const Program& program, const Config& config, Foresight& known) {
  return ExplainExpanded(Expanded(program, config), config, known);
}

std::string ExplainExpanded(const Program& program, const Config& config, Foresight& known) {
  if (HasLoops(program)) return ExplainPieces(program, config, known);
  Program plain = Optimize(program);
  if (!UsesGpu(plain)) return ExplainStage(std::move(plain), kHost, "", config, known);
  DeviceSplit split = SplitDevices(plain);
  std::vector<Buffer> values = known.inputs;
  values.resize(split.value_count);
  std::string text;
  for (DeviceSplit::Part& part : split.parts) {
    for (const auto [from, to, device] : split.transfers) {
      if (std::ranges::count(part.inputs, to) > 0) text += Text(DeviceAt(device), ": transfer\n");
    }
    Foresight own{.arguments = known.arguments};
    for (const int32_t value : part.inputs) own.inputs.push_back(values[value]);
    text += ExplainStage(std::move(part.program), part.device, Text(DeviceAt(part.device), ": "),
                         config, own);
    for (size_t i = 0; i < own.outputs.size(); ++i) values[part.outputs[i]] = own.outputs[i];
  }
  for (const int32_t value : split.outputs) known.outputs.push_back(values[value]);
  for (const auto [from, to, device] : split.transfers) {
    const auto reads = [to](const DeviceSplit::Part& part) {
      return std::ranges::count(part.inputs, to) > 0;
    };
    if (std::ranges::none_of(split.parts, reads)) text += Text(DeviceAt(device), ": transfer\n");
  }
  return text;
}

}  // namespace lull::graph
