#include "graph/lowering/plan_memory.h"

#include <algorithm>
#include <map>
#include <utility>

#include "graph/lowering/lowering.h"
#include "lull/errors.h"

namespace lull::graph {
namespace {

// Reusing a range makes its new task wait for the old ones. Until the arena is this large, that is
// done only where it delays the task by less than kHarmlessDelayNs, so branches stay side by side.
constexpr int64_t kRoomyArenaBytes = int64_t{32} << 20;
constexpr double kHarmlessDelayNs = 10000;
// How many free ranges to look at, which keeps the pass linear.
constexpr int kCandidates = 8;
constexpr int64_t kMaxPieces = 4;

struct Range {
  int64_t offset = 0, bytes = 0;
  absl::InlinedVector<int32_t, 4> users;
  double free_at_ns = 0;  // With as many threads as there are tasks.
};

// Whoever asks for those wants to save memory, however small the arena is.
bool HasCheckpoints(const Program& program) {
  return std::ranges::count(program.instructions, Op::kBarrier, &Instruction::op) > 0;
}

class Planner {
 public:
  Planner(const PlacedProgram& layout, const std::vector<Task>& tasks, const Commit& commit,
          std::span<const kernels::Demand> demands, int64_t alignment)
      : alignment_(alignment),
        roomy_bytes_(HasCheckpoints(layout.program) ? 0 : kRoomyArenaBytes),
        finish_ns_(tasks.size()),
        last_successor_(tasks.size(), kNone) {
    const Program& program = layout.program;
    std::vector<bool> has_buffer = OutputSlots(layout);
    for (const Overwrite& overwrite : commit.overwrites) has_buffer[overwrite.output] = true;
    std::vector<int32_t> writer(program.size(), kNone);
    std::vector<int32_t> last_reader(program.size(), kNone);
    for (int32_t task = 0; task < std::ssize(tasks); ++task) {
      for (const Id slot : tasks[task].reads) last_reader[slot] = task;
    }
    plan_.slot_offsets.assign(program.size(), MemoryPlan::kNowhere);
    std::vector<Range> ranges(program.size());

    for (task_ = 0; task_ < std::ssize(tasks); ++task_) {
      const Task& task = tasks[task_];
      if (!task.is_in_wave) {
        for (Range& range : released_) Give(std::move(range));
        released_.clear();
      }
      start_ns_ = 0;
      for (const Id slot : task.reads) {
        if (writer[slot] != kNone) WaitFor(writer[slot]);
      }
      for (const Id slot : task.writes) {
        writer[slot] = task_;
        if (has_buffer[slot] || task.is_optional) continue;
        const auto reuse = std::ranges::find(task.reuses, slot, &Overwrite::output);
        ranges[slot] = reuse != task.reuses.end()
                           ? TakeOver(std::exchange(ranges[reuse->input], {}))
                           : Take(program.TypeOf(slot).bytes());
        plan_.slot_offsets[slot] = ranges[slot].offset;
      }
      Range scratch = Take(demands[task_].scratch_bytes);
      plan_.scratch_offsets.push_back(scratch.offset);
      finish_ns_[task_] = start_ns_ + demands[task_].cost_ns;

      Use(scratch, /*last=*/true);
      for (const Id slot : task.writes) {
        if (last_reader[slot] == kNone) Use(ranges[slot], /*last=*/true);
      }
      for (const Id slot : task.reads) Use(ranges[slot], last_reader[slot] == task_);
    }
  }

  MemoryPlan Result() && { return std::move(plan_); }

 private:
  void WaitFor(int32_t earlier) {
    if (earlier == task_) return;
    start_ns_ = std::max(start_ns_, finish_ns_[earlier]);
    if (std::exchange(last_successor_[earlier], task_) != task_)
      plan_.edges.push_back({earlier, task_});
  }

  Range TakeOver(const Range& range) {
    for (const int32_t user : range.users) WaitFor(user);
    return {range.offset, range.bytes};
  }

  Range Take(int64_t bytes) {
    if (bytes == 0) return {};
    bytes = kernels::RoundUp(bytes, alignment_);
    if (bytes > (int64_t{1} << 62) - plan_.arena_bytes) {
      throw MemoryError("the temporaries need more than 2^62 bytes");
    }
    const bool crowded = plan_.arena_bytes + bytes > roomy_bytes_;
    if (crowded && free_.lower_bound(bytes) == free_.end()) MergeFreeRanges();
    auto entry = free_.lower_bound(bytes);
    for (int tries = 0; entry != free_.end() && tries < kCandidates; ++entry, ++tries) {
      if (!crowded && entry->second.free_at_ns > start_ns_ + kHarmlessDelayNs) continue;
      // A small piece would spoil a large range for the next large temporary.
      if (!crowded && entry->first / kMaxPieces > bytes) break;
      Range range = std::move(free_.extract(entry).mapped());
      const Range taken = TakeOver(range);
      if (range.bytes < 2 * bytes) return taken;
      // This task has waited for them all, so it can stand for a long list of users.
      const bool stands_in = range.users.size() > kCandidates;
      Range rest{range.offset + bytes, range.bytes - bytes,
                 stands_in ? decltype(range.users){task_} : range.users, range.free_at_ns};
      stands_in ? released_.push_back(std::move(rest)) : Give(std::move(rest));
      return {range.offset, bytes};
    }
    return {std::exchange(plan_.arena_bytes, plan_.arena_bytes + bytes), bytes};
  }

  // Without this, temporaries that keep growing would each need new memory.
  void MergeFreeRanges() {
    // Only once enough has changed to pay for the sort.
    if (4 * given_since_merge_ < free_.size()) return;
    std::vector<Range> ranges;
    for (auto& [bytes, range] : std::exchange(free_, {})) ranges.push_back(std::move(range));
    std::ranges::sort(ranges, {}, &Range::offset);
    for (auto next = ranges.begin(); next != ranges.end();) {
      Range merged = std::move(*next);
      for (++next; next != ranges.end() && next->offset == merged.offset + merged.bytes; ++next) {
        merged.bytes += next->bytes;
        merged.users.insert(merged.users.end(), next->users.begin(), next->users.end());
        merged.free_at_ns = std::max(merged.free_at_ns, next->free_at_ns);
      }
      Give(std::move(merged));
    }
    given_since_merge_ = 0;
  }

  void Use(Range& range, bool last) {
    if (range.bytes == 0) return;
    range.users.push_back(task_);
    range.free_at_ns = std::max(range.free_at_ns, finish_ns_[task_]);
    if (last) released_.push_back(std::exchange(range, {}));
  }

  // Ahead of others of its size, since it is the likeliest to be in the cache.
  void Give(Range range) {
    ++given_since_merge_;
    const int64_t bytes = range.bytes;
    free_.emplace_hint(free_.lower_bound(bytes), bytes, std::move(range));
  }

  const int64_t alignment_, roomy_bytes_;
  MemoryPlan plan_;
  std::multimap<int64_t, Range> free_;
  std::vector<Range> released_;  // They are free once the wave has ended.
  std::vector<double> finish_ns_;
  std::vector<int32_t> last_successor_;
  size_t given_since_merge_ = 0;
  int32_t task_ = 0;
  double start_ns_ = 0;
};

}  // namespace

MemoryPlan PlanMemory(const PlacedProgram& layout, const std::vector<Task>& tasks,
                      const Commit& commit, std::span<const kernels::Demand> demands,
                      int64_t alignment) {
  return Planner(layout, tasks, commit, demands, alignment).Result();
}

}  // namespace lull::graph
