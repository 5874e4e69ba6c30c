#include "graph/passes/plan_memory.h"

#include <algorithm>
#include <map>
#include <utility>

#include "lull/errors.h"

namespace lull::graph {
namespace {

// Reusing a range makes its new task wait for the old ones. Until the arena is this large, that is
// done only where it delays the task by less than kHarmlessDelayNs, so branches stay side by side.
constexpr int64_t kRoomyArenaBytes = int64_t{32} << 20;
constexpr double kHarmlessDelayNs = 10000;
// How many free ranges to look at, which keeps the pass linear.
constexpr int kCandidates = 8;

struct Range {
  int64_t offset = 0, bytes = 0;
  absl::InlinedVector<int32_t, 4> users;
  double free_at_ns = 0;  // With as many threads as there are tasks.
};

class Planner {
 public:
  Planner(const Layout& layout, const std::vector<Task>& tasks,
          std::span<const kernels::Executable> executables)
      : finish_ns_(tasks.size()), last_successor_(tasks.size(), kNone) {
    const Program& program = layout.program;
    const std::vector<bool> is_output = OutputSlots(layout);
    std::vector<int32_t> writer(program.size(), kNone);
    std::vector<int32_t> last_reader(program.size(), kNone);
    for (int32_t task = 0; task < std::ssize(tasks); ++task) {
      for (const Id slot : tasks[task].reads) last_reader[slot] = task;
    }
    plan_.slot_offsets.assign(program.size(), MemoryPlan::kNowhere);
    std::vector<Range> ranges(program.size());

    for (task_ = 0; task_ < std::ssize(tasks); ++task_) {
      const Task& task = tasks[task_];
      start_ns_ = 0;
      for (const Id slot : task.reads) {
        if (writer[slot] != kNone) WaitFor(writer[slot]);
      }
      for (const Id slot : task.writes) {
        writer[slot] = task_;
        if (is_output[slot]) continue;
        ranges[slot] = Take(program.TypeOf(slot).bytes());
        plan_.slot_offsets[slot] = ranges[slot].offset;
      }
      Range scratch = Take(executables[task_].scratch_bytes);
      plan_.scratch_offsets.push_back(scratch.offset);
      finish_ns_[task_] = start_ns_ + executables[task_].cost_ns;

      Use(scratch, /*last=*/true);
      for (const Id slot : task.reads) Use(ranges[slot], last_reader[slot] == task_);
    }
  }

  MemoryPlan Result() && { return std::move(plan_); }

 private:
  void WaitFor(int32_t earlier) {
    start_ns_ = std::max(start_ns_, finish_ns_[earlier]);
    if (std::exchange(last_successor_[earlier], task_) != task_) plan_.edges.push_back({earlier, task_});
  }

  Range Take(int64_t bytes) {
    if (bytes == 0) return {};
    bytes = (bytes + 63) / 64 * 64;
    const bool crowded = plan_.arena_bytes + bytes > kRoomyArenaBytes;
    auto entry = free_.lower_bound(bytes);
    for (int tries = 0; entry != free_.end() && tries < kCandidates; ++entry, ++tries) {
      if (!crowded && entry->second.free_at_ns > start_ns_ + kHarmlessDelayNs) continue;
      Range range = std::move(free_.extract(entry).mapped());
      for (const int32_t user : range.users) WaitFor(user);
      if (range.bytes < 2 * bytes) return {range.offset, range.bytes};
      Give({range.offset + bytes, range.bytes - bytes, range.users, range.free_at_ns});
      return {range.offset, bytes};
    }
    if (bytes > INT64_MAX / 2 - plan_.arena_bytes) {
      throw MemoryError("the temporaries need more than 2^62 bytes");
    }
    return {std::exchange(plan_.arena_bytes, plan_.arena_bytes + bytes), bytes};
  }

  void Use(Range& range, bool last) {
    if (range.bytes == 0) return;
    range.users.push_back(task_);
    range.free_at_ns = std::max(range.free_at_ns, finish_ns_[task_]);
    if (last) Give(std::exchange(range, {}));
  }

  // Ahead of others of its size, since it is the likeliest to be in the cache.
  void Give(Range range) {
    const int64_t bytes = range.bytes;
    free_.emplace_hint(free_.lower_bound(bytes), bytes, std::move(range));
  }

  MemoryPlan plan_;
  std::multimap<int64_t, Range> free_;
  std::vector<double> finish_ns_;
  std::vector<int32_t> last_successor_;
  int32_t task_ = 0;
  double start_ns_ = 0;
};

}  // namespace

MemoryPlan PlanMemory(const Layout& layout, const std::vector<Task>& tasks,
                      std::span<const kernels::Executable> executables) {
  return Planner(layout, tasks, executables).Result();
}

}  // namespace lull::graph
