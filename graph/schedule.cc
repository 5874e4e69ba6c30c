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

// What stays in registers, or in a block of rows, does not count.
int64_t BytesOf(const Layout& layout, const Task& task) {
  const Program& program = layout.program;
  int64_t written = 0;
  for (const Id slot : task.writes) written += program.TypeOf(slot).bytes();
  absl::InlinedVector<std::pair<Id, int64_t>, 8> read;
  for (const Id member : task.members) {
    for (const Id operand : program.OperandsOf(member)) {
      const Id slot = layout.SlotOf(operand);
      const Op op = program.instructions[slot].op;
      if (op == Op::kFill ||
          (slot >= task.members[0] && std::ranges::count(task.members, slot) > 0))
        continue;
      int64_t bytes = std::min(program.TypeOf(operand).bytes(), program.TypeOf(slot).bytes());
      if (program.instructions[member].op == Op::kTake) bytes = std::min(bytes, written);
      read.emplace_back(operand, bytes);
    }
  }
  std::ranges::sort(read);
  read.erase(std::ranges::unique(read).begin(), read.end());
  for (const auto& [operand, bytes] : read) written += bytes;
  return written;
}

// A multiply-add counts as two, and any elementwise op as one.
double FlopsOf(const Program& program, const Task& task) {
  const auto product = [](auto... sizes) { return (static_cast<double>(sizes) * ...); };
  if (const auto* k = std::get_if<kernels::MatmulKernel>(&task.kernel)) {
    return product(2, kernels::Product(k->batch), k->m, k->n, k->k);
  }
  if (const auto* k = std::get_if<kernels::ConvolutionKernel>(&task.kernel)) {
    const auto& [down, across] = k->sweep;
    return product(2, k->batch, k->groups, k->in_channels, k->out_channels, down.size, down.places,
                   across.size, across.places);
  }
  if (const auto* k = std::get_if<kernels::AttentionKernel>(&task.kernel)) {
    const double hidden =
        k->causal ? product(0.5, std::min(k->queries, k->keys), std::min(k->queries, k->keys) - 1)
                  : 0;
    const int64_t widths =
        k->cotangent ? 3 * k->width + 2 * k->value_width : k->width + k->value_width;
    return product(2, kernels::Product(k->batch), k->heads, product(k->queries, k->keys) - hidden,
                   widths);
  }
  double flops = 0;
  for (const Id member : task.members) {
    if (RunsInLoop(program, member)) flops += product(kernels::Product(DomainOf(program, member)));
  }
  return flops;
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

KernelLabel Schedule::LabelOf(size_t index) const {
  const Task& task = tasks[index];
  const Id first = task.members[0];
  return {task.members.size() > 1 ? "fused" : layout.program.RulesAt(first).name,
          DomainOf(layout.program, first), layout.program.instructions[first].from,
          BytesOf(layout, task), FlopsOf(layout.program, task)};
}

std::string Schedule::Explain(const std::string& prefix, const std::vector<bool>& skipped) const {
  std::vector<bool> in_place(layout.program.size());
  for (const Overwrite& overwrite : commit.overwrites) in_place[overwrite.output] = true;
  std::ostringstream text;
  for (size_t index = 0; index < tasks.size(); ++index) {
    const Task& task = tasks[index];
    if (task.is_optional) continue;
    const KernelLabel label = LabelOf(index);
    text << (index < skipped.size() && skipped[index] ? "# memo: " : "") << prefix << label.op
         << " " << label.shape;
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
