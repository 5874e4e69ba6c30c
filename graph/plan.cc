#include "graph/plan.h"

#include <algorithm>
#include <functional>
#include <memory>
#include <utility>

#include "graph/call.h"
#include "graph/passes/split_devices.h"
#include "kernels/cuda/backend.h"

namespace lull::graph {
namespace {

using kernels::Buffer;

Program Optimize(const Program& program) {
  return Simplify(InlineBodies(Differentiate(PoolFirst(program))));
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

  RunResult Run(std::span<const Buffer> inputs, std::span<const uint64_t> arguments,
                std::vector<KernelTime>* times) const {
    std::vector<Buffer> values(inputs.begin(), inputs.end());
    values.resize(split_.value_count);
    RunResult result;
    std::vector<std::function<CheckFailures()>> late;
    for (size_t i = 0; i < stages_.size(); ++i) {
      const DeviceSplit::Part& part = split_.parts[i];
      std::vector<Buffer> own;
      own.reserve(part.inputs.size());
      for (const int32_t value : part.inputs) own.push_back(Fetch(values, value));
      if (overwrites_ && i + 1 == stages_.size()) {
        TransferAll(values);
        result.failed_checks = Collect(std::exchange(late, {}));
        if (!result.failed_checks.empty()) return result;
      }
      RunResult ran = stages_[i](own, arguments, times);
      result.kernels_run += ran.kernels_run;
      if (!ran.failed_checks.empty()) {
        // An earlier failure may be the cause of this one.
        late.emplace_back([&] { return ran.failed_checks; });
        result.failed_checks = Collect(late);
        return result;
      }
      if (ran.late_checks) late.push_back(std::move(ran.late_checks));
      for (size_t j = 0; j < part.outputs.size(); ++j)
        values[part.outputs[j]] = std::move(ran.outputs[j]);
    }
    for (const int32_t value : split_.outputs) result.outputs.push_back(Fetch(values, value));
    if (!late.empty()) result.late_checks = std::bind_front(Collect, std::move(late));
    return result;
  }

 private:
  static CheckFailures Collect(const std::vector<std::function<CheckFailures()>>& late) {
    CheckFailures all;
    for (const auto& checks : late) std::ranges::copy(checks(), std::back_inserter(all));
    return all;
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

Plan MakePlan(const Program& program, const Config& config) {
  Program plain = Optimize(program);
  if (!UsesGpu(plain)) return BindToCpu(Schedule(std::move(plain), kHost, config.fuse), config);
  return std::bind_front(&DevicePlan::Run, std::make_shared<const DevicePlan>(plain, config));
}

std::string Explain(const Program& program, const Config& config) {
  Program plain = Optimize(program);
  if (!UsesGpu(plain)) return Schedule(std::move(plain), kHost, config.fuse).Explain("");
  DeviceSplit split = SplitDevices(plain);
  std::string text;
  for (DeviceSplit::Part& part : split.parts) {
    for (const auto [from, to, device] : split.transfers) {
      if (std::ranges::count(part.inputs, to) > 0) text += Text(DeviceAt(device), ": transfer\n");
    }
    text += Schedule(std::move(part.program), part.device, config.fuse)
                .Explain(Text(DeviceAt(part.device), ": "));
  }
  for (const auto [from, to, device] : split.transfers) {
    const auto reads = [to](const DeviceSplit::Part& part) {
      return std::ranges::count(part.inputs, to) > 0;
    };
    if (std::ranges::none_of(split.parts, reads)) text += Text(DeviceAt(device), ": transfer\n");
  }
  return text;
}

}  // namespace lull::graph
