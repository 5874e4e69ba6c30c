#include <algorithm>
#include <iterator>
#include <ranges>
#include <utility>
#include <variant>
#include <vector>

#include "absl/functional/function_ref.h"
#include "graph/lowering/lowering.h"
#include "graph/program/footprint.h"

namespace lull::graph {
namespace {

using kernels::Opcode;
using kernels::View;

// A loop that overwrites a temporary waits for its other readers. A small one is not worth that.
constexpr int64_t kMinReusedBytes = 1 << 20;

// Pairs each of the loop's stores with a free input whose element it has loaded by then, and reads
// nowhere else.
std::vector<Overwrite> FindOverwrites(const Task& task, const PlacedProgram& layout,
                                      absl::FunctionRef<bool(Id)> is_free) {
  const Program& program = layout.program;
  const auto may_take = [&](Id output, Id slot) {
    const int32_t input = program.instructions[slot].input;
    return input == kNone || program.overwritable[input] != kByItsOwnOutput ||
           layout.SlotOf(program.outputs[input]) == output;
  };
  const auto* kernel = std::get_if<kernels::FusedKernel>(&task.kernel);
  if (kernel == nullptr || kernel->loops.size() != 1) return {};
  const kernels::LoopNest& loop = kernel->loops[0];
  std::vector<const View*> loaded;
  std::vector<Overwrite> overwrites;
  for (const kernels::VectorInstruction& instruction : loop.code) {
    if (instruction.opcode != Opcode::kLoad && instruction.opcode != Opcode::kStore) continue;
    const View& view = loop.operands[instruction.immediate];
    const Id slot = view.address.slot;
    if (instruction.opcode == Opcode::kLoad) {
      // A piece, unlike other views as large as their slot, may start anywhere.
      const bool is_whole = slot != kernels::kIndexSlot && view.address == kernels::Address{slot};
      if (is_whole && std::ranges::count(task.reads, slot) == 1 && is_free(slot))
        loaded.push_back(&view);
      continue;
    }
    const auto input = std::ranges::find_if(loaded, [&](const View* candidate) {
      return candidate->dtype == view.dtype && candidate->strides == view.strides &&
             may_take(slot, candidate->address.slot) &&
             program.TypeOf(candidate->address.slot).size() == program.TypeOf(slot).size();
    });
    if (input == loaded.end()) continue;
    overwrites.push_back({slot, (*input)->address.slot});
    loaded.erase(input);
  }
  return overwrites;
}

class CommitPlanner {
 public:
  CommitPlanner(const PlacedProgram& layout, std::vector<Task>& tasks)
      : layout_(layout),
        tasks_(tasks),
        is_output_(OutputSlots(layout)),
        is_free_(layout.program.size()),
        is_overwritten_(layout.program.size()),
        readers_(layout.program.size()),
        commits_(tasks.size()) {
    const Program& program = layout.program;
    for (Id id = 0; id < program.size(); ++id) {
      const int32_t input = program.instructions[id].input;
      is_free_[id] = !is_output_[id] && input != kNone && program.overwritable[input] != 0;
    }
    for (size_t task = 0; task < tasks.size(); ++task) {
      for (const Id slot : tasks[task].reads) readers_[slot].push_back(static_cast<int32_t>(task));
    }
  }

  Commit Run() && {
    ChooseScatters();
    ChooseLoops();
    std::vector<Task> committing;
    for (size_t task = 0; task < tasks_.size(); ++task) {
      if (commits_[task]) committing.push_back(std::exchange(tasks_[task], {}));
    }
    std::erase_if(tasks_, [](const Task& task) { return task.members.empty(); });
    commit_.first_task = tasks_.size();
    std::ranges::move(committing, std::back_inserter(tasks_));
    ReuseTemporaries();
    return std::move(commit_);
  }

 private:
  // For each task, whether it has an effect or leads to one.
  std::vector<bool> BeforeEffects() const {
    std::vector<bool> before(tasks_.size());
    for (size_t task = tasks_.size(); task-- > 0;) {
      before[task] = HasEffect(layout_.program.instructions[tasks_[task].members[0]].op);
      for (const Id slot : tasks_[task].writes) {
        for (const int32_t reader : readers_[slot]) before[task] = before[task] || before[reader];
      }
    }
    return before;
  }

  // A copy would cost far more than such a kernel's own work, so it goes in place even if others
  // use its result. They then follow it into the commit.
  void ChooseScatters() {
    const std::vector<bool> before_effect = BeforeEffects();
    for (int32_t index = 0; index < std::ssize(tasks_); ++index) {
      Task& task = tasks_[index];
      const Id base = ReusableSlot(layout_, task);
      if (base != kNone && is_free_[base] && readers_[base].back() == index &&
          !before_effect[index]) {
        Add(index, {task.writes[0], base});
        task.in_place = true;
        is_free_[task.writes[0]] = !is_output_[task.writes[0]];
        // Counting a reader's result as an input makes this task wait for that reader.
        for (const int32_t reader : readers_[base]) {
          if (reader != index && commits_[reader]) task.reads.push_back(tasks_[reader].writes[0]);
        }
      }
      if (!commits_[index]) continue;
      for (const Id slot : task.writes) {
        for (const int32_t reader : readers_[slot]) commits_[reader] = true;
      }
    }
  }

  // Loops whose results no task uses. They run side by side, so none may read what another
  // overwrites.
  void ChooseLoops() {
    for (int32_t index = 0; index < std::ssize(tasks_); ++index) {
      Task& task = tasks_[index];
      if (std::ranges::any_of(task.writes, [&](Id slot) { return !readers_[slot].empty(); }) ||
          std::ranges::any_of(task.reads, [&](Id slot) { return is_overwritten_[slot]; })) {
        continue;
      }
      const auto is_free = [&](Id slot) {
        return is_free_[slot] && std::ranges::none_of(readers_[slot], [&](int32_t reader) {
                 return reader != index && commits_[reader];
               });
      };
      for (const Overwrite& overwrite : FindOverwrites(task, layout_, is_free)) {
        Add(index, overwrite);
        std::get<kernels::FusedKernel>(task.kernel).loops[0].may_stream = false;
      }
    }
  }

  void ReuseTemporaries() {
    const Program& program = layout_.program;
    std::vector<bool> has_buffer = is_output_;
    for (const Overwrite& overwrite : commit_.overwrites) has_buffer[overwrite.output] = true;
    std::vector<bool> is_taken = has_buffer;  // A slot that a later task reads is taken too.
    const auto is_large_and_free = [&](Id slot) {
      return !is_taken[slot] && BytesMade(program, slot) >= kMinReusedBytes;
    };
    for (Task& task : tasks_ | std::views::reverse) {
      const Id base = ReusableSlot(layout_, task);
      if (base != kNone && !is_taken[base] && !has_buffer[task.writes[0]] &&
          BytesMade(program, base) != 0) {
        task.in_place = true;
        task.reuses = {{task.writes[0], base}};
      } else if (std::ranges::any_of(task.reads, is_large_and_free)) {
        task.reuses = FindOverwrites(task, layout_, is_large_and_free);
        std::erase_if(task.reuses, [&](Overwrite reuse) { return has_buffer[reuse.output]; });
        if (!task.reuses.empty())
          std::get<kernels::FusedKernel>(task.kernel).loops[0].may_stream = false;
      }
      for (const Id slot : task.reads) is_taken[slot] = true;
    }
  }

  void Add(int32_t task, const Overwrite& overwrite) {
    commits_[task] = true;
    is_overwritten_[overwrite.input] = true;
    commit_.overwrites.push_back(overwrite);
  }

  const PlacedProgram& layout_;
  std::vector<Task>& tasks_;
  const std::vector<bool> is_output_;
  std::vector<bool> is_free_, is_overwritten_;  // By slot. Free: in memory that dies with the run.
  std::vector<absl::InlinedVector<int32_t, 2>> readers_;
  std::vector<bool> commits_;  // By task.
  Commit commit_;
};

}  // namespace

Id ReusableSlot(const PlacedProgram& layout, const Task& task) {
  const Program& program = layout.program;
  const Id id = task.members[0];
  if (!program.RulesAt(id).in_place) return kNone;
  const Id slot = layout.SlotOf(program.OperandsOf(id)[0]);
  const bool whole = program.TypeOf(slot).size() == program.TypeOf(id).size();
  return whole && std::ranges::count(task.reads, slot) == 1 ? slot : kNone;
}

Commit PlanCommit(const PlacedProgram& layout, std::vector<Task>& tasks) {
  return CommitPlanner(layout, tasks).Run();
}

}  // namespace lull::graph
