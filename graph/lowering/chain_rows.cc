#include <algorithm>
#include <utility>
#include <variant>
#include <vector>

#include "graph/lowering/fuse.h"
#include "graph/lowering/lowering.h"
#include "kernels/ir/loop_nest.h"

namespace lull::graph {
namespace {

using kernels::FusedKernel;
using kernels::LoopNest;
using kernels::View;

// A block of rows must keep what these loops pass on within the cache.
constexpr size_t kMaxChainedLoops = 16;
// Longer rows come so few to a block that partial column sums would rival the input in size.
constexpr int64_t kMaxSummedColumns = 512;

// A team keeps its rounding errors small over so many, and is not much slower than many teams.
constexpr int64_t kMaxTeamColumns = 1 << 18;

bool FitsRows(const LoopNest& loop, int64_t rows, bool by_teams) {
  if (loop.dims[0] % rows != 0) return false;
  const int64_t columns = kernels::Product(loop.dims) / rows;
  if (by_teams) return columns <= kMaxTeamColumns && !ReducesAlong(loop, 0, /*partly=*/rows == 1);
  return columns <=
         (ReducesAlong(loop, 0, /*partly=*/true) ? kMaxSummedColumns : kernels::kMaxBlockColumns);
}

// The rows of a chain that starts with this loop, or 0 if none can.
int64_t RowsOf(const LoopNest& loop, bool by_teams) {
  const bool is_lone = by_teams && loop.dims.size() == 1;
  const int64_t rows = is_lone ? 1 : loop.dims[0];
  const bool starts = (is_lone || loop.dims.size() > 1) && FitsRows(loop, rows, by_teams) &&
                      ReducesAlong(loop, loop.dims.size() - 1, /*partly=*/!is_lone);
  return starts ? rows : 0;
}

bool KeepsToRows(const LoopNest& loop, Id slot, int64_t rows, const Program& program) {
  return std::ranges::all_of(loop.operands, [&](const View& operand) {
    return operand.address.slot != slot ||
           StaysInRow(loop, operand, rows, program.TypeOf(slot).size());
  });
}

bool CanJoin(const Task& chain, const Task& task, const Program& program, bool by_teams) {
  const auto* first = std::get_if<FusedKernel>(&chain.kernel);
  const auto* next = std::get_if<FusedKernel>(&task.kernel);
  if (first == nullptr || next == nullptr || first->rows == 0 ||
      first->loops.size() == kMaxChainedLoops || !FitsRows(next->loops[0], first->rows, by_teams)) {
    return false;
  }
  // One team would do all the work that follows a small sum.
  if (first->rows == 1) {
    const LoopNest& loop = next->loops[0];
    // A local slot has no place for an offset that comes with the run, or for a reach outside it.
    const auto is_plain = [&](const View& operand) {
      return std::ranges::count(chain.writes, operand.address.slot) == 0 ||
             (operand.address.terms.empty() && loop.accesses.empty());
    };
    return kernels::Product(loop.dims) <= first->loops[0].dims[0] &&
           (loop.dims.size() == 1 || !Reduces(loop)) &&
           std::ranges::all_of(loop.operands, is_plain);
  }
  return std::ranges::all_of(task.reads, [&](Id slot) {
    const auto keeps = [&](const LoopNest& loop) {
      return KeepsToRows(loop, slot, first->rows, program);
    };
    return std::ranges::count(chain.writes, slot) == 0 ||
           (keeps(next->loops[0]) && std::ranges::all_of(first->loops, keeps));
  });
}

// Whether its results have one element for each row, as the chain's own reduction has.
bool IsStatistic(const Program& program, const Task& chain, const Task& task) {
  const int64_t rows = std::get<FusedKernel>(chain.kernel).rows;
  return std::ranges::all_of(task.writes,
                             [&](Id slot) { return program.TypeOf(slot).size() <= rows; });
}

void Join(Task& chain, Task& task) {
  std::get<FusedKernel>(chain.kernel)
      .loops.push_back(std::move(std::get<FusedKernel>(task.kernel).loops[0]));
  chain.members.insert(chain.members.end(), task.members.begin(), task.members.end());
  for (const Id slot : task.reads) {
    if (std::ranges::count(chain.writes, slot) == 0) chain.reads.push_back(slot);
  }
  chain.writes.insert(chain.writes.end(), task.writes.begin(), task.writes.end());
}

// What no other task reads, and is no output, needs no memory of its own.
void MakeLocal(const PlacedProgram& layout, std::vector<Task>& tasks) {
  std::vector<bool> shared = OutputSlots(layout);
  for (const Task& task : tasks) {
    for (const Id slot : task.reads) shared[slot] = true;
  }
  for (Task& task : tasks) {
    auto* kernel = std::get_if<FusedKernel>(&task.kernel);
    if (kernel == nullptr || kernel->loops.size() == 1) continue;
    const auto local = std::ranges::partition(task.writes, [&](Id slot) { return shared[slot]; });
    kernel->local_slots.assign(local.begin(), local.end());
    task.writes.erase(local.begin(), local.end());
  }
}

}  // namespace

void ChainRows(const PlacedProgram& layout, std::vector<Task>& tasks, bool by_teams) {
  std::vector<int32_t> writer(layout.program.size(), kNone);
  int32_t kept = 0;
  Hoisting hoisting(layout);
  for (Task& task : tasks) {
    // A task may move up to its last producer, and no further.
    int32_t home = kNone;
    for (const Id slot : task.reads) home = std::max(home, writer[slot]);
    const bool joins = home != kNone && CanJoin(tasks[home], task, layout.program, by_teams) &&
                       (home == kept - 1 || IsStatistic(layout.program, tasks[home], task) ||
                        hoisting.Allows(home, task.writes));
    if (!joins) home = kept++;
    hoisting.Note(home, task.writes);
    for (const Id slot : task.writes) writer[slot] = home;
    if (joins) {
      Join(tasks[home], task);
      continue;
    }
    if (auto* kernel = std::get_if<FusedKernel>(&task.kernel))
      kernel->rows = RowsOf(kernel->loops[0], by_teams);
    if (&tasks[home] != &task) tasks[home] = std::move(task);
  }
  tasks.resize(kept);
  MakeLocal(layout, tasks);
}

}  // namespace lull::graph
