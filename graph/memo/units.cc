#include "graph/memo/units.h"

#include <algorithm>
#include <numeric>
#include <ranges>
#include <utility>

#include "absl/hash/hash.h"
#include "graph/lowering/lowering.h"
#include "graph/memo/kernel_keys.h"
#include "kernels/backends.h"

namespace lull::graph::memo {
namespace {

// For each unit on the way to a value.
constexpr double kLookupNs = 200;
// Along a path of cheap kernels, a run looks for only so many, or for one in this long.
constexpr double kMaxSights = 32, kMaxGapNs = 20'000;

// A value that the memo shares cannot be overwritten, and so must be worth a copy.
constexpr double kCopyNsPerByte = 0.1;

// A task, while it is not yet known whether it will be a unit.
struct Draft {
  bool recurs = false, is_needed = false, may_keep = false, follows_check = false;
  int32_t readers = 0;
  int32_t unit = kNone;
  double cost_ns = 0, gain_ns = 0;  // With its share of the tasks before it.
  double unseen_ns = 0;             // The part of that gain after the last that may be kept.
};

KernelKey StartOfKey(const Config& config) {
  return {config.threads, config.fuse ? 1 : 0, config.jit ? 1 : 0, config.tf32 ? 1 : 0};
}

void AddUnit(Units& units, Unit unit, KernelKey kernel_key, bool may_keep) {
  units.heads.push_back(
      {absl::HashOf(kernel_key), static_cast<int32_t>(units.sources.size()), may_keep});
  unit.kernel_key = std::make_shared<const KernelKey>(std::move(kernel_key));
  units.all.push_back(std::move(unit));
}

class UnitFinder {
 public:
  UnitFinder(const Schedule& schedule, DeviceIndex device)
      : layout_(schedule.layout),
        program_(layout_.program),
        tasks_(schedule.tasks),
        drafts_(tasks_.size()),
        writers_(program_.size(), kNone),
        outputs_(program_.size(), kNone),
        is_overwritten_(program_.size()),
        is_reusable_(program_.size()),
        units_{.argument_count = program_.argument_count,
               .input_count = static_cast<int32_t>(program_.overwritable.size()),
               .task_count = static_cast<int32_t>(tasks_.size()),
               .device = device} {
    for (int32_t i = 0; i < std::ssize(program_.outputs); ++i)
      outputs_[layout_.SlotOf(program_.outputs[i])] = i;
    for (const Overwrite& overwrite : schedule.commit.overwrites)
      is_overwritten_[overwrite.input] = true;
    for (size_t task = 0; task < tasks_.size(); ++task)
      Link(task, task < schedule.commit.first_task);
  }

  Units Run(std::span<const kernels::Demand> demands, const Config& config) && {
    if (demands.empty()) {
      for (Draft& draft : drafts_) draft.may_keep = draft.recurs;
    } else {
      Weigh(demands);
    }
    // A unit is one that may be kept, or that leads to one.
    std::vector<bool> is_unit(tasks_.size());
    for (size_t task = tasks_.size(); task-- > 0;) {
      is_unit[task] = is_unit[task] || drafts_[task].may_keep;
      for (const Id slot : tasks_[task].reads) {
        if (writers_[slot] == kNone) continue;
        if (is_unit[task]) {
          is_unit[writers_[slot]] = true;
        } else {
          drafts_[writers_[slot]].is_needed = true;
        }
      }
    }
    for (size_t task = 0; task < tasks_.size(); ++task) {
      if (is_unit[task]) Add(task, config);
    }
    return std::move(units_);
  }

 private:
  bool IsCheck(size_t task) const {
    return program_.instructions[tasks_[task].members[0]].op == Op::kCheck;
  }

  // An input that the run overwrites, as a training step does its weights, cannot recur.
  void Link(size_t task, bool may_recur) {
    Draft& draft = drafts_[task];
    draft.recurs = may_recur && IsPure(program_, tasks_[task].members[0]);
    draft.follows_check = IsCheck(task);
    if (const Id base = ReusableSlot(layout_, tasks_[task]); base != kNone)
      is_reusable_[base] = true;
    for (const Id slot : tasks_[task].reads) {
      draft.recurs &= !is_overwritten_[slot];
      if (writers_[slot] != kNone) {
        Draft& source = drafts_[writers_[slot]];
        draft.recurs &= source.recurs;
        draft.follows_check |= source.follows_check;
        ++source.readers;
      }
    }
    for (const Id slot : tasks_[task].reads) {
      if (!draft.recurs && writers_[slot] != kNone) drafts_[writers_[slot]].is_needed = true;
    }
    for (const Id slot : tasks_[task].writes) {
      writers_[slot] = static_cast<int32_t>(task);
      draft.is_needed |= outputs_[slot] != kNone;
    }
  }

  void Weigh(std::span<const kernels::Demand> demands) {
    const double entry_ns = kernels::BackendOf(units_.device).traits().memo_entry_ns;
    double total_ns = 0;
    for (size_t task = 0; task < tasks_.size(); ++task)
      total_ns += drafts_[task].recurs ? demands[task].cost_ns : 0;
    const double gap_ns = std::max(entry_ns, std::min(total_ns / kMaxSights, kMaxGapNs));
    for (size_t task = 0; task < tasks_.size(); ++task) {
      Draft& draft = drafts_[task];
      if (!draft.recurs) continue;
      draft.cost_ns = demands[task].cost_ns;
      draft.gain_ns = draft.unseen_ns = draft.cost_ns - kLookupNs;
      for (const Id slot : tasks_[task].reads) {
        if (writers_[slot] == kNone) continue;
        const Draft& source = drafts_[writers_[slot]];
        draft.cost_ns += source.cost_ns / source.readers;
        draft.gain_ns += source.gain_ns / source.readers;
        draft.unseen_ns += source.unseen_ns / source.readers;
      }
      int64_t output_bytes = 0;
      int64_t copied_bytes = 0;
      for (const Id slot : tasks_[task].writes) {
        const int64_t bytes = program_.TypeOf(slot).bytes();
        if (outputs_[slot] != kNone) output_bytes += bytes;
        if (outputs_[slot] != kNone || is_reusable_[slot]) copied_bytes += bytes;
      }
      const double least_ns =
          std::max(entry_ns, kCopyNsPerByte * static_cast<double>(copied_bytes));
      const bool is_an_end = draft.is_needed || tasks_[task].is_optional;
      // A loop is known by the very buffers that it takes, however cheap they are.
      draft.may_keep = (program_.options.feeds_loops && output_bytes > 0) ||
                       (draft.gain_ns >= least_ns && (is_an_end || draft.unseen_ns >= gap_ns));
      if (draft.may_keep) draft.unseen_ns = 0;
    }
  }

  void Add(size_t number, const Config& config) {
    const Task& task = tasks_[number];
    Draft& draft = drafts_[number];
    KernelKey kernel_key = StartOfKey(config);
    kernel_key.push_back(units_.device);
    DescribeTask(layout_, task, kernel_key, units_.sources);
    for (const Id slot : task.reads) {
      if (const int32_t input = program_.instructions[slot].input; input != kNone) {
        units_.sources.push_back(units_.argument_count + input);
        kernel_key.push_back(-1);
      } else if (const int32_t writer = writers_[slot]; writer != kNone) {
        units_.sources.push_back(units_.first_unit() + drafts_[writer].unit);
        kernel_key.push_back(std::ranges::find(tasks_[writer].writes, slot) -
                             tasks_[writer].writes.begin());
      } else {
        kernel_key.push_back(-2);
      }
    }
    Unit unit{.task = static_cast<int32_t>(number),
              .cost_ns = draft.cost_ns,
              .is_needed = draft.is_needed,
              .is_optional = task.is_optional,
              .is_check = IsCheck(number),
              .follows_check = draft.follows_check};
    for (const Id slot : task.writes)
      unit.writes.push_back({slot, program_.TypeOf(slot).bytes(), outputs_[slot]});
    draft.unit = static_cast<int32_t>(units_.all.size());
    const auto is_output = [&](Id slot) { return outputs_[slot] != kNone; };
    if (draft.may_keep && std::ranges::any_of(task.writes, is_output))
      units_.with_outputs.push_back(draft.unit);
    AddUnit(units_, std::move(unit), std::move(kernel_key), draft.may_keep);
  }

  const PlacedProgram& layout_;
  const Program& program_;
  const std::vector<Task>& tasks_;
  std::vector<Draft> drafts_;
  std::vector<int32_t> writers_, outputs_;  // By slot.
  std::vector<bool> is_overwritten_, is_reusable_;
  Units units_;
};

}  // namespace

Units FindUnits(const Schedule& schedule, std::span<const kernels::Demand> demands,
                DeviceIndex device, const Config& config) {
  if (!config.memoize || schedule.layout.program.loop) return {};
  return UnitFinder(schedule, device).Run(demands, config);
}

Units UnitOfLoop(const Program& body, int32_t argument_count, const Config& config) {
  const auto is_pure = [&](Id id) { return IsPure(body, id); };
  if (!config.memoize || !std::ranges::all_of(std::views::iota(0, body.size()), is_pure)) return {};
  Units units{.argument_count = argument_count,
              .input_count = static_cast<int32_t>(body.overwritable.size()),
              .task_count = 1};
  units.sources.resize(units.first_unit());
  std::iota(units.sources.begin(), units.sources.end(), 0);
  KernelKey kernel_key = StartOfKey(config);
  DescribeProgram(body, kernel_key);
  constexpr double kTypicalLoopNs = 1e6;
  AddUnit(units, {.cost_ns = kTypicalLoopNs, .is_needed = true}, std::move(kernel_key),
          /*may_keep=*/true);
  return units;
}

}  // namespace lull::graph::memo
