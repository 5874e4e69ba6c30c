#include "graph/plan.h"

#include <algorithm>
#include <utility>

#include "graph/call.h"
#include "graph/loops/cut.h"
#include "graph/loops/flatten.h"
#include "graph/loops/plan.h"
#include "graph/memo/recall.h"
#include "graph/passes/split_devices.h"

namespace lull::graph {
namespace {

using kernels::Buffer;

Program Expanded(const Program& captured, const Config& config) {
  std::optional<Program> rewritten = PoolFirst(captured);
  const auto current = [&]() -> const Program& { return rewritten ? *rewritten : captured; };
  if (std::optional<Program> flat = captured.batches ? std::nullopt : FlattenBranches(current()))
    rewritten = std::move(flat);
  if (captured.batches && config.auto_batch) {
    if (std::optional<Program> batched = AutoBatch(current())) rewritten = std::move(batched);
  } else if (captured.batches) {
    rewritten.emplace(Program(current())).batches = false;
  }
  return ChainCollectives(InlineBodies(Expand(current())));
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

}  // namespace

Program Optimize(const Program& program) {
  return ReadPartsEarly(PickCheckpoints(CheckMarks(Simplify(program))));
}

Plan MakePlan(const Program& program, const Config& config) {
  return program.loop ? PlanLoop(program, config) : PlanExpanded(Expanded(program, config), config);
}

Plan PlanExpanded(const Program& program, const Config& config) {
  if (HasLoops(program)) return PlanPieces(program, config);
  Program plain = Optimize(program);
  if (!UsesGpu(plain)) return BindToCpu(Schedule(std::move(plain), kHost, config.fuse), config);
  return BindToDevices(plain, config);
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
