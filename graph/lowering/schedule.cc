#include "graph/lowering/schedule.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "graph/lowering/joining.h"
#include "graph/lowering/lowering.h"
#include "graph/lowering/plan_memory.h"
#include "graph/passes/passes.h"
#include "graph/program/after_pass.h"
#include "kernels/backends.h"

namespace lull::graph {
namespace {

Program Tune(Program program, const kernels::Backend::Traits& traits, bool fuse) {
  const bool has_own_products = traits.has_own_products;
  const auto run = [&](const char* name, const auto& pass) {
    program = pass(std::move(program));
    AfterPass(name, Phase::kSimplified, program);
  };
  run("ConvertFactors", [&](Program x) { return ConvertFactors(std::move(x), has_own_products); });
  if (fuse) run("RejoinParts", RejoinParts);
  if (fuse) run("UnrollShortAxes", UnrollShortAxes);
  if (fuse)
    run("Recompute", [&](Program x) { return Recompute(std::move(x), traits.launches_grids); });
  if (!has_own_products) run("PadProducts", PadProducts);
  if (!has_own_products) run("PrepareAttention", PrepareAttention);
  if (fuse && traits.launches_grids) run("SumInStages", SumInStages);
  run("JoinResults", JoinResults);
  if (fuse) run("MovementToLoops", MovementToLoops);
  return program;
}

std::string PrintKernels(const Schedule& schedule) {
  const auto list = [](std::span<const Id> ids) {
    return absl::StrJoin(ids, "",
                         [](std::string* text, Id id) { absl::StrAppend(text, " %", id); });
  };
  std::string text;
  for (size_t i = 0; const std::string& line : schedule.Describe()) {
    const Task& task = schedule.tasks[i++];
    absl::StrAppend(&text, "kernel ", line, "; computes", list(task.members), "; reads",
                    list(task.reads), "; writes", list(task.writes), "\n");
  }
  return text;
}

// Each slot that is read must have been written, once. Empty if that is so.
std::string ProblemOfTasks(const Schedule& schedule) {
  const Program& program = schedule.layout.program;
  std::vector<bool> is_written(program.size());
  for (Id id = 0; id < program.size(); ++id)
    is_written[id] = program.instructions[id].input != kNone ||
                     HasNoMemory(program.instructions[id].op) || program.TypeOf(id).size() == 0;
  for (const Task& task : schedule.tasks) {
    for (const Id slot : task.reads) {
      if (!is_written[slot])
        return Text("the kernel of %", task.members[0], " reads %", slot, " before any writes it");
    }
    for (const Id slot : task.writes) {
      if (is_written[slot] && program.TypeOf(slot).size() != 0)
        return Text("%", slot, " is written twice");
      is_written[slot] = true;
    }
  }
  return "";
}

}  // namespace

Schedule::Schedule(Program program, DeviceIndex device, bool fuse) {
  const kernels::Backend& backend = kernels::BackendOf(device);
  const auto after = [&](const char* pass) {
    AfterPass(
        pass, Phase::kLowered, layout.program, [&] { return PrintKernels(*this); },
        [&] { return ProblemOfTasks(*this); });
  };
  const kernels::Backend::Traits traits = backend.traits();
  layout = LayOut(Tune(std::move(program), traits, fuse));
  after("LayOut");
  if (fuse && traits.computes_slowly && !layout.program.loop) BreakFusionForMemo(layout);
  if (fuse && traits.launches_grids) BreakFusionAfterDraws(layout);
  tasks = FormTasks(layout, fuse);
  after("FormTasks");
  if (fuse) ChainRows(layout, tasks, /*by_teams=*/traits.launches_grids);
  after("ChainRows");
  const auto is_product = [](const Task& task) { return AsContraction(task.kernel).has_value(); };
  const bool joins = fuse && std::ranges::any_of(tasks, is_product);
  if (joins) {
    JoinEpilogues(layout, tasks, backend);
    after("JoinEpilogues");
  }
  if (joins && traits.has_own_products) {
    ChainConvolutions(layout, tasks);
    after("ChainConvolutions");
    JoinSiblings(layout, tasks);
    after("JoinSiblings");
    OfferSums(layout, tasks);
    after("OfferSums");
  }
  if (fuse && backend.Supports(kernels::KindOf<kernels::DrawnLoopKernel>()))
    JoinDraws(layout, tasks);
  after("JoinDraws");
  commit = PlanCommit(layout, tasks);
  after("PlanCommit");
  if (!fuse || !traits.launches_grids) return;
  FormWaves(layout, std::span(tasks).first(commit.first_task));
  after("FormWaves");
}

kernels::Timetable Schedule::MakeTimetable(std::span<const kernels::Demand> demands,
                                           int64_t alignment) const {
  const Program& program = layout.program;
  const MemoryPlan memory = PlanMemory(layout, tasks, commit, demands, alignment);
  const int64_t argument_bytes = 8 * (program.argument_count + std::ssize(program.constants));
  const int64_t temporaries_at = kernels::RoundUp(argument_bytes, alignment);
  kernels::Timetable table{.arena = static_cast<int32_t>(program.overwritable.size()),
                           .arena_bytes = temporaries_at + memory.arena_bytes,
                           .slot_count = program.size(),
                           .constants = program.constants,
                           .scratch_offsets = memory.scratch_offsets,
                           .first_commit = static_cast<int32_t>(commit.first_task)};
  for (int32_t task = 0; task < std::ssize(tasks); ++task) {
    if (tasks[task].is_optional) table.optional.push_back({task, tasks[task].writes[0]});
  }
  for (int64_t& offset : table.scratch_offsets) offset += temporaries_at;
  for (const int32_t first = table.first_commit; const auto [before, after] : memory.edges) {
    if (after < first) table.work_edges.push_back({before, after});
    if (before >= first) table.commit_edges.push_back({before - first, after - first});
  }

  std::vector<int32_t> buffer_of(program.size());
  for (Id slot = 0; slot < program.size(); ++slot)
    buffer_of[slot] = program.instructions[slot].input;
  for (const auto [output, input] : commit.overwrites) {
    table.overwritten_buffers.push_back(buffer_of[output] = buffer_of[input]);
  }
  for (const Id output : program.outputs) {
    int32_t& buffer = buffer_of[layout.SlotOf(output)];
    if (buffer == kNone) {
      table.new_output_bytes.push_back(program.TypeOf(output).bytes());
      buffer = table.arena + static_cast<int32_t>(table.new_output_bytes.size());
    }
    table.output_buffers.push_back(buffer);
  }
  for (Id slot = 0; slot < program.size(); ++slot) {
    const int64_t offset = memory.slot_offsets[slot];
    if (buffer_of[slot] != kNone) {
      table.places.push_back({slot, buffer_of[slot], 0});
    } else if (offset != MemoryPlan::kNowhere) {
      table.places.push_back({slot, table.arena, temporaries_at + offset});
    } else if (program.instructions[slot].op == Op::kFill) {
      table.places.push_back({slot, table.arena, int64_t{8} * program.instructions[slot].argument});
    }
  }
  return table;
}

}  // namespace lull::graph
