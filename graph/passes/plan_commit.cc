#include <algorithm>
#include <variant>
#include <vector>

#include "graph/passes/passes.h"

namespace lull::graph {
namespace {

using kernels::Opcode;
using kernels::View;

// Pairs each of the loop's stores with a free input whose element it has loaded by then, and reads
// nowhere else.
std::vector<Overwrite> FindOverwrites(const Task& task, const Layout& layout,
                                      const std::vector<bool>& is_free) {
  if (const Id slot = ReusableSlot(layout, task); slot != kNone && is_free[slot])
    return {{task.writes[0], slot}};
  const Program& program = layout.program;
  const auto* kernel = std::get_if<kernels::FusedKernel>(&task.kernel);
  if (kernel == nullptr || kernel->loops.size() != 1) return {};
  const kernels::Loop& loop = kernel->loops[0];
  std::vector<const View*> loaded;
  std::vector<Overwrite> overwrites;
  for (const kernels::VectorInstruction& instruction : loop.code) {
    if (instruction.opcode != Opcode::kLoad && instruction.opcode != Opcode::kStore) continue;
    const View& view = loop.operands[instruction.immediate];
    const Id slot = view.address.slot;
    if (instruction.opcode == Opcode::kLoad) {
      if (is_free[slot] && std::ranges::count(task.reads, slot) == 1) loaded.push_back(&view);
      continue;
    }
    const auto input = std::ranges::find_if(loaded, [&](const View* candidate) {
      return candidate->dtype == view.dtype && candidate->strides == view.strides &&
             program.TypeOf(candidate->address.slot).size() == program.TypeOf(slot).size();
    });
    if (input == loaded.end()) continue;
    overwrites.push_back({slot, (*input)->address.slot});
    loaded.erase(input);
  }
  return overwrites;
}

}  // namespace

Id ReusableSlot(const Layout& layout, const Task& task) {
  const Program& program = layout.program;
  const Id id = task.members[0];
  if (!program.RulesAt(id).in_place) return kNone;
  const Id slot = layout.SlotOf(program.OperandsOf(id)[0]);
  const bool whole = program.TypeOf(slot).size() == program.TypeOf(id).size();
  return whole && std::ranges::count(task.reads, slot) == 1 ? slot : kNone;
}

Commit PlanCommit(const Layout& layout, std::vector<Task>& tasks) {
  const Program& program = layout.program;
  std::vector<bool> is_free = OutputSlots(layout);
  for (Id id = 0; id < program.size(); ++id) {
    const int32_t input = program.instructions[id].input;
    is_free[id] = !is_free[id] && input != kNone && program.overwritable[input] != 0;
  }
  std::vector<bool> is_read(program.size());
  for (const Task& task : tasks) {
    for (const Id slot : task.reads) is_read[slot] = true;
  }

  // Committing tasks run side by side, so none may read what another overwrites.
  Commit commit;
  std::vector<bool> is_overwritten(program.size());
  std::vector<Task> committing;
  for (Task& task : tasks) {
    std::vector<Overwrite> overwrites;
    if (std::ranges::none_of(task.writes, [&](Id slot) { return is_read[slot]; }) &&
        std::ranges::none_of(task.reads, [&](Id slot) { return is_overwritten[slot]; })) {
      overwrites = FindOverwrites(task, layout, is_free);
    }
    if (overwrites.empty()) continue;
    for (const Id slot : task.reads) is_free[slot] = false;
    for (const Overwrite& overwrite : overwrites) is_overwritten[overwrite.input] = true;
    commit.overwrites.insert(commit.overwrites.end(), overwrites.begin(), overwrites.end());
    if (auto* kernel = std::get_if<kernels::FusedKernel>(&task.kernel))
      kernel->loops[0].may_stream = false;
    committing.push_back(std::exchange(task, {}));
  }
  std::erase_if(tasks, [](const Task& task) { return task.members.empty(); });
  commit.first_task = tasks.size();
  std::ranges::move(committing, std::back_inserter(tasks));
  return commit;
}

}  // namespace lull::graph
