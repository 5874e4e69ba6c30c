#include "graph/schedule.h"

#include <algorithm>
#include <sstream>
#include <utility>

#include "graph/passes/fuse.h"
#include "graph/passes/plan_memory.h"

namespace lull::graph {
namespace {

Program Tune(Program program, DeviceIndex device, bool fuse) {
  if (fuse) program = FoldBiases(Recompute(std::move(program)), /*always=*/device != kHost);
  if (device == kHost) return program;
  program = NarrowProducts(std::move(program));
  return fuse ? FoldRelus(std::move(program)) : program;
}

}  // namespace

Schedule::Schedule(Program program, DeviceIndex device, bool fuse)
    : layout(LayOut(Tune(std::move(program), device, fuse))), tasks(FormTasks(layout, fuse)) {
  if (fuse) ChainRows(layout, tasks);
  commit = PlanCommit(layout, tasks);
}

kernels::Timetable Schedule::MakeTimetable(std::span<const kernels::Demand> demands,
                                           int64_t alignment) const {
  const Program& program = layout.program;
  const MemoryPlan memory = PlanMemory(layout, tasks, commit, demands, alignment);
  const int64_t argument_bytes = 8 * (program.argument_count + std::ssize(program.constants));
  const int64_t temporaries_at = kernels::DivideRoundingUp(argument_bytes, alignment) * alignment;
  kernels::Timetable table{.arena = static_cast<int32_t>(program.overwritable.size()),
                           .arena_bytes = temporaries_at + memory.arena_bytes,
                           .slot_count = program.size(),
                           .constants = program.constants,
                           .scratch_offsets = memory.scratch_offsets,
                           .first_commit = static_cast<int32_t>(commit.first_task)};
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

KernelName Schedule::NameOf(size_t task) const {
  const Id first = tasks[task].members[0];
  return {tasks[task].members.size() > 1 ? "fused" : layout.program.RulesAt(first).name,
          DomainOf(layout.program, first)};
}

std::string Schedule::Explain(const std::string& prefix) const {
  std::vector<bool> in_place(layout.program.size());
  for (const Overwrite& overwrite : commit.overwrites) in_place[overwrite.output] = true;
  std::ostringstream text;
  for (size_t index = 0; index < tasks.size(); ++index) {
    const Task& task = tasks[index];
    const auto [name, shape] = NameOf(index);
    text << prefix << name << " " << shape;
    if (std::ranges::any_of(task.writes, [&](Id slot) { return in_place[slot]; }))
      text << ", in place";
    if (task.members.size() > 1) {
      text << ":";
      for (const Id id : task.members) text << " " << layout.program.RulesAt(id).name;
    }
    text << "\n";
  }
  return text.str();
}

}  // namespace lull::graph
