#include "graph/schedule.h"

#include <algorithm>
#include <utility>

#include "graph/passes/plan_memory.h"

namespace lull::graph {
namespace {

Program Tune(Program program, DeviceIndex device, bool fuse) {
  if (fuse) program = FoldBiases(Recompute(std::move(program)), /*always=*/device != kHost);
  if (device == kHost) return program;
  program = NarrowProducts(std::move(program));
  if (fuse) program = FoldRelus(std::move(program));
  return program;
}

// Automatic batches have the sizes of this step's trees or sequences.
void MarkVaryingSizes(const Layout& layout, std::vector<Task>& tasks) {
  std::vector<bool> follows_gather(layout.program.size());
  for (Task& task : tasks) {
    if (!std::holds_alternative<kernels::GatherKernel>(task.kernel) &&
        std::ranges::none_of(task.reads, [&](Id slot) { return follows_gather[slot]; }))
      continue;
    for (const Id slot : task.writes) follows_gather[slot] = true;
    if (auto* matmul = std::get_if<kernels::MatmulKernel>(&task.kernel)) matmul->sizes_vary = true;
  }
}

}  // namespace

Schedule::Schedule(Program program, DeviceIndex device, bool fuse)
    : layout(LayOut(Tune(std::move(program), device, fuse))) {
  if (fuse && device == kHost && !layout.program.loop) MarkSeams(layout);
  tasks = FormTasks(layout, fuse);
  if (fuse) ChainRows(layout, tasks);
  if (device == kHost) MarkVaryingSizes(layout, tasks);
  if (device == kHost) PackWeights(layout, tasks);
  commit = PlanCommit(layout, tasks);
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
