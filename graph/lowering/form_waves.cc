#include <algorithm>
#include <numeric>
#include <utility>
#include <variant>
#include <vector>

#include "graph/lowering/lowering.h"
#include "graph/program/footprint.h"

namespace lull::graph {
namespace {

// A shorter plan has too few of a form to join.
constexpr size_t kMinTasksForWaves = 64;
// A task that moves keeps its operands or its results longer: so many bytes each, and in all.
constexpr int64_t kMaxSideBytes = 256 << 10, kMaxMovedBytes = 32 << 20;
// A deeper chain of small tasks is the plan's main work.
constexpr int32_t kMaxWaveDepth = 3;

// Tasks run by their anchors, and before each anchor its waves, the deepest first.
struct Turn {
  int32_t anchor, depth = 0;

  auto key() const { return std::pair(anchor, -depth); }
};

class WaveFinder {
 public:
  WaveFinder(const PlacedProgram& layout, std::span<const Task> tasks)
      : program_(layout.program),
        tasks_(tasks),
        is_temporary_(program_.size()),
        is_overwritten_(program_.size()),
        has_backward_reader_(program_.size()) {
    for (const Task& task : tasks) {
      for (const Id slot : task.writes) is_temporary_[slot] = true;
      for (const Overwrite& reuse : task.reuses) is_overwritten_[reuse.input] = true;
      if (!IsBackward(task)) continue;
      for (const Id slot : task.reads) has_backward_reader_[slot] = true;
    }
  }

  std::vector<Turn> Run() && {
    const auto count = static_cast<int32_t>(tasks_.size());
    std::vector<Turn> turns(count), first_readers(program_.size(), {count});
    for (int32_t index = count - 1; index >= 0; --index) {
      const Task& task = tasks_[index];
      Turn latest{count};
      for (const Id slot : task.writes)
        latest = std::ranges::min(latest, first_readers[slot], {}, &Turn::key);
      ++latest.depth;
      turns[index] = !IsOneLoop(task)                                 ? Turn{index}
                     : GoesFirst(task)                                ? Turn{kNone, 1}
                     : latest.depth <= kMaxWaveDepth && MayWait(task) ? latest
                                                                      : Turn{index};
      for (const Id slot : task.reads)
        first_readers[slot] = std::ranges::min(first_readers[slot], turns[index], {}, &Turn::key);
    }
    return turns;
  }

 private:
  static bool IsOneLoop(const Task& task) {
    const auto* fused = std::get_if<kernels::FusedKernel>(&task.kernel);
    return task.reuses.empty() &&
           (fused != nullptr ? fused->loops.size() == 1
                             : std::holds_alternative<kernels::DrawnLoopKernel>(task.kernel));
  }

  bool IsBackward(const Task& task) const {
    return program_.instructions[task.members[0]].from.derivative != 0;
  }

  // Whether those slots may live longer.
  bool Affords(std::span<const Id> slots) {
    int64_t bytes = 0;
    for (const Id slot : slots) bytes += CappedBytes(program_.TypeOf(slot));
    if (bytes > std::min(kMaxSideBytes, left_)) return false;
    left_ -= bytes;
    return true;
  }

  // What the backward pass reads of the forward one is alive at the peak anyway.
  bool GoesFirst(const Task& task) {
    if (std::ranges::any_of(task.reads, [&](Id slot) { return is_temporary_[slot]; })) return false;
    const auto is_history = [&](Id slot) { return has_backward_reader_[slot]; };
    return (!IsBackward(task) && !checkpoints_ && std::ranges::all_of(task.writes, is_history)) ||
           Affords(task.writes);
  }

  bool MayWait(const Task& task) {
    return std::ranges::none_of(task.reads, [&](Id slot) { return is_overwritten_[slot]; }) &&
           Affords(task.reads);
  }

  const Program& program_;
  const std::span<const Task> tasks_;
  // By slot.
  std::vector<bool> is_temporary_, is_overwritten_, has_backward_reader_;
  // What a checkpoint runs again is no forward pass. The barriers of Recompute are negative.
  const bool checkpoints_ = std::ranges::any_of(program_.instructions, [](const Instruction& x) {
    return x.op == Op::kBarrier && x.attribute.As<Number>().value > 0;
  });
  int64_t left_ = kMaxMovedBytes;
};

}  // namespace

void FormWaves(const PlacedProgram& layout, std::span<Task> tasks) {
  if (tasks.size() < kMinTasksForWaves) return;
  const std::vector<Turn> turns = WaveFinder(layout, tasks).Run();
  std::vector<size_t> order(tasks.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](size_t index) { return turns[index].key(); });
  std::vector<Task> moved(std::move_iterator(tasks.begin()), std::move_iterator(tasks.end()));
  for (size_t i = 0; i < order.size(); ++i) {
    tasks[i] = std::move(moved[order[i]]);
    tasks[i].is_in_wave = i > 0 && turns[order[i]].key() == turns[order[i - 1]].key();
  }
}

}  // namespace lull::graph
