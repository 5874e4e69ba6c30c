#include "graph/program/periods.h"

#include <algorithm>
#include <tuple>
#include <utility>
#include <vector>

#include "absl/hash/hash.h"
#include "graph/program/rewrite.h"
#include "kernels/memory/hash_map.h"

namespace lull::graph {
namespace {

constexpr size_t kMaxPeriod = 512, kPeriodsTried = 8, kStretchesTried = 8;

// From its end.
std::vector<Id> LongestPath(const Program& program) {
  std::vector<int32_t> depths(program.size());
  std::vector<Id> before(program.size(), kNone);
  for (Id id = 0; id < program.size(); ++id) {
    for (const Id operand : program.OperandsOf(id)) {
      if (depths[operand] >= depths[id])
        std::tie(depths[id], before[id]) = std::pair(depths[operand] + 1, operand);
    }
  }
  std::vector<Id> path;
  for (auto id = static_cast<Id>(std::ranges::max_element(depths) - depths.begin()); id != kNone;
       id = before[id])
    path.push_back(id);
  return path;
}

// Equal for instructions that could have one role. Two weights that take turns are two roles.
std::vector<size_t> MarksAlong(const Program& program, std::span<const Id> path,
                               int32_t least_periods) {
  const std::vector<int32_t> uses = CountUses(program);
  std::vector<size_t> marks;
  marks.reserve(path.size());
  for (const Id id : path) {
    const Instruction& x = program.instructions[id];
    uint64_t shared = 0;
    for (const Id operand : program.OperandsOf(id))
      shared = 31 * shared + (uses[operand] >= least_periods ? operand + 1 : 0);
    marks.push_back(
        absl::HashOf(x.op, x.tracked, x.attribute.words()[0], program.TypeOf(id).size(), shared));
  }
  return marks;
}

// For each place, the next with the same mark, or the end.
std::vector<size_t> NextAlike(std::span<const size_t> marks) {
  std::vector<size_t> next(marks.size());
  HashMap<size_t, size_t> places;
  for (size_t i = marks.size(); i-- > 0;)
    next[i] = std::exchange(places.try_emplace(marks[i], marks.size()).first->second, i);
  return next;
}

}  // namespace

bool FindPeriodicPath(const Program& program, int32_t least_periods,
                      absl::FunctionRef<bool(Id)> may_start,
                      absl::FunctionRef<bool(PeriodicPath)> take) {
  const std::vector<Id> path = LongestPath(program);
  if (std::ssize(path) < least_periods) return false;
  const std::vector<size_t> marks = MarksAlong(program, path, least_periods),
                            next = NextAlike(marks);
  int64_t budget = 16 * std::ssize(path) + (64 << 10);  // Of comparisons.
  for (size_t at = 0, tried = 0; at < path.size() && budget > 0 && tried < kStretchesTried; ++at) {
    size_t other = may_start(path[at]) ? next[at] : path.size();
    for (size_t i = 0; i < kPeriodsTried && other < path.size() && other - at <= kMaxPeriod;
         ++i, other = next[other]) {
      const std::span own = std::span(marks).subspan(at);
      const size_t period = other - at,
                   length = std::ranges::mismatch(own.subspan(period), own).in2 - own.begin();
      budget -= static_cast<int64_t>(length);
      if (length < (least_periods - 1) * period) continue;
      if (take({std::span(path).subspan(at, length + period), period})) return true;
      // The last period may be the odd one, so the one before it gets a turn.
      at += (tried++ % 2 == 0 ? period : length) - 1;
      break;
    }
  }
  return false;
}

}  // namespace lull::graph
