#include "graph/plans/stage.h"

#include <algorithm>
#include <stdexcept>
#include <utility>

#include "graph/base/settings.h"
#include "graph/memo/lookup.h"
#include "graph/program/footprint.h"
#include "kernels/backends.h"

namespace lull::graph {
namespace {

void Describe(const Schedule& schedule, bool names_device, Stage& stage) {
  stage.lines = schedule.Describe();
  for (size_t task = 0; std::string & line : stage.lines) {
    if (names_device) line = Text(DeviceAt(stage.device), ": ", line);
    if (schedule.tasks[task++].is_optional) line.clear();
  }
  const PlacedProgram& layout = schedule.layout;
  for (const Id output : layout.program.outputs) {
    const Id slot = layout.SlotOf(output);
    stage.outputs.push_back({slot, layout.program.instructions[slot].input});
  }
}

void Bind(const Schedule& schedule, const Config& config, Stage& stage) {
  std::vector<const kernels::Kernel*> kernels;
  kernels.reserve(schedule.tasks.size());
  stage.labels.reserve(schedule.tasks.size());
  for (const Task& task : schedule.tasks) {
    stage.labels.push_back(schedule.LabelOf(kernels.size()));
    kernels.push_back(&task.kernel);
  }
  stage.elements = ElementsOf(stage.labels);
  const auto place = [&](std::span<const kernels::Demand> demands, int64_t alignment) {
    stage.units = memo::FindUnits(schedule, demands, stage.device, config);
    kernels::Timetable table = schedule.MakeTimetable(demands, alignment);
    stage.optional = table.optional;
    stage.first_commit = table.first_commit;
    stage.arena_bytes = table.arena_bytes;
    for (const int64_t bytes : table.new_output_bytes)
      stage.new_output_bytes += std::min(bytes, kMaxCountedBytes);
    return table;
  };
  stage.sequence = kernels::BackendOf(stage.device)
                       .Bind(stage.device, kernels, {config.jit, config.tf32}, place);
}

// The kernels that the memo spares, and the optional ones to which it gives no place. It may be
// empty.
std::vector<bool> SkippedKernels(const Stage& stage, const memo::Lookup& lookup) {
  std::vector<bool> skipped = lookup.SkippedTasks();
  if (!stage.optional.empty()) skipped.resize(stage.labels.size());
  std::vector<int32_t> written;
  for (const kernels::GivenSlot& given : lookup.given()) {
    if (given.is_new) written.push_back(given.write.slot);
  }
  for (const auto [kernel, slot] : stage.optional)
    skipped[kernel] = std::ranges::count(written, slot) == 0;
  return skipped;
}

}  // namespace

Stage MakeStage(Program program, DeviceIndex device, const Planning& planning, bool names_device) {
  const Schedule schedule(std::move(program), device, planning.config.fuse);
  Stage stage{.device = device};
  if (planning.only_explains) {
    stage.units = memo::FindUnits(schedule, {}, device, planning.config);
    Describe(schedule, names_device, stage);
  } else {
    Bind(schedule, planning.config, stage);
  }
  return stage;
}

RunResult Run(const Stage& stage, const RunRequest& request) {
  if (stage.sequence == nullptr) throw std::logic_error("this plan was made only to be explained");
  memo::Lookup lookup(stage.units, request);
  Timeline* const timeline = request.timeline;
  std::vector<kernels::KernelSpan> spans(timeline != nullptr ? stage.labels.size() : 0);
  const kernels::Launch launch{.inputs = request.inputs,
                               .arguments = request.arguments,
                               .given = lookup.given(),
                               .skipped = SkippedKernels(stage, lookup),
                               .after = request.after,
                               .cancel = &cancel_requested,
                               .spans = spans};
  kernels::Launched ran = stage.sequence->Run(launch);
  if (ran.is_cancelled) MeetCancelRequest();
  const int64_t spared = std::ranges::count(launch.skipped, true);
  if (!ran.answer.clean()) return {{}, std::move(ran.answer), stage.first_commit - spared};

  RunResult result{std::move(ran.outputs), {}, std::ssize(stage.labels) - spared};
  if (ran.pending_checks != nullptr) result.pending_checks = {std::move(ran.pending_checks)};
  if (timeline != nullptr) timeline->NoteMemory(stage.arena_bytes);
  lookup.Finish(result);
  counters.elements_computed +=
      spared == 0 ? stage.elements : ElementsOf(stage.labels, launch.skipped);
  for (size_t i = 0; i < spans.size(); ++i) {
    if (spared == 0 || !launch.skipped[i])
      timeline->kernels.push_back({stage.labels[i], spans[i], stage.device});
  }
  return result;
}

std::string Explain(const Stage& stage, KnownValues& known) {
  std::vector<bool> skipped;
  if (known.arguments) {
    const auto lookup = memo::Lookup::Preview(stage.units, {known.inputs, *known.arguments});
    skipped = lookup.SkippedTasks();
    for (const auto [slot, input] : stage.outputs) {
      known.outputs.push_back(input != kNone ? known.inputs[input] : kernels::Buffer());
      for (const kernels::GivenSlot& given : lookup.given()) {
        if (given.write.slot == slot) known.outputs.back() = given.buffer;
      }
    }
  }
  std::string text;
  for (size_t i = 0; i < stage.lines.size(); ++i) {
    if (!stage.lines[i].empty())
      text += Text(!skipped.empty() && skipped[i] ? "# memo: " : "", stage.lines[i], "\n");
  }
  return text;
}

}  // namespace lull::graph
