// From a simplified Program for one device to its kernels, in this order.
#pragma once

#include <cstdint>
#include <ranges>
#include <span>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "graph/program/program.h"
#include "kernels/backend.h"
#include "kernels/ir/kernel.h"

namespace lull::graph {

// For each instruction, the order of axes in which it runs, if it is a loop, and lays out its
// result. It follows the operands and the readers, so as to spare strided reads and copies. Inputs
// and outputs are row-major.
std::vector<Order> ChooseOrders(const Program& program);

// A program whose values all have a place in memory. The slot of an instruction that is not a view
// is its Id; a fill's slot is its argument, read with strides of zero.
struct PlacedProgram {
  Program program;
  std::vector<kernels::View> views;
  std::vector<Order> orders;
  std::vector<bool>
      fusion_breaks;  // The values that share no loop with their users, if there are any.

  Id SlotOf(Id id) const { return views[id].address.slot; }
  // An instruction's own, or those of all its results, which follow it.
  auto SlotsWrittenBy(Id id) const {
    if (HasValue(program.instructions[id].op)) return std::views::iota(id, id + 1);
    Id end = id + 1;
    while (end < program.size() && program.RulesAt(end).kind == OpKind::kResult) ++end;
    return std::views::iota(id + 1, end);
  }
};
// Follows ChooseOrders, and adds a copy wherever a kernel or an output cannot use a view as it is.
// Iotas and the movements of pieces.h become views too.
PlacedProgram LayOut(Program program);

// The memo keeps whole kernels, so this ends a costly expression where another input
// joins it. If its own inputs stay the same it is spared, and if not, little is lost.
void BreakFusionForMemo(PlacedProgram& layout);

// Keeps the comparison of a large draw, as for a dropout, in a loop of its own, which the draw can
// join. Only the flags then pass through memory.
void BreakFusionAfterDraws(PlacedProgram& layout);

// A slot that takes over the memory of one that its task reads.
struct Overwrite {
  Id output, input;
};

// A kernel, and the slots that it touches.
struct Task {
  kernels::Kernel kernel;
  absl::InlinedVector<Id, 2> members;  // The instructions that it computes.
  absl::InlinedVector<Id, 4> reads, writes;
  // It runs only for the memo. Its result has no place otherwise, and its readers do without.
  bool is_optional = false;
  bool in_place = false;          // Whether it builds its one result in its ReusableSlot.
  std::vector<Overwrite> reuses;  // Of temporaries, by temporaries.
  bool is_in_wave = false;        // It must not wait for the task before it, not even for memory.
};

// Tasks in an order in which they can run. With `fuse`, elementwise ops and reductions over the
// same shape share a loop, and pass their values in registers.
std::vector<Task> FormTasks(PlacedProgram& layout, bool fuse);
// Fills in a task whose one member has a kernel of its own.
void DescribeOwnKernel(PlacedProgram& layout, Task& task);

// Joins loops that follow a row reduction into its kernel, so that softmax is one pass over memory.
// Where a team of threads takes each row, rows may be long or lone, but no loop sums across them.
void ChainRows(const PlacedProgram& layout, std::vector<Task>& tasks, bool by_teams);

// Joins the loops that follow a product into its kernel, where the back end gains by that.
void JoinEpilogues(const PlacedProgram& layout, std::vector<Task>& tasks,
                   const kernels::Backend& backend);
// A depthwise convolution does little with each element, so it joins its neighbours, which hand
// their images over in the cache.
void ChainConvolutions(const PlacedProgram& layout, std::vector<Task>& tasks);
// Products of one input with several weights, such as q, k and v, become one kernel.
void JoinSiblings(const PlacedProgram& layout, std::vector<Task>& tasks);
// The memo keeps whole kernels, and a product may recur while the loops that have joined it do not.
// So it gets an optional task of its own besides, which runs only to give the memo its sums.
void OfferSums(PlacedProgram& layout, std::vector<Task>& tasks);

// Joins a large draw into the one loop that takes it, so that a weight's initializer holds no copy.
void JoinDraws(const PlacedProgram& layout, std::vector<Task>& tasks);

struct Commit {
  size_t first_task;  // From here on, tasks cannot fail, and start after all the others.
  std::vector<Overwrite> overwrites;  // Of inputs, or of slots that have taken one over.
};
// Lets scatters and final loops, such as an optimizer's update, work in place, and moves them to
// the end. A scatter or a large loop that is the last to read a temporary overwrites it where it
// stands.
Commit PlanCommit(const PlacedProgram& layout, std::vector<Task>& tasks);

// Moves side work together, into waves of tasks that need nothing of each other, so that a GPU can
// launch those of one form at once: the casts of weights to the start, and small sums to the end.
void FormWaves(const PlacedProgram& layout, std::span<Task> tasks);

// The slot in whose memory the task could build its one result, or kNone.
Id ReusableSlot(const PlacedProgram& layout, const Task& task);

// For each slot, whether it holds an output.
std::vector<bool> OutputSlots(const PlacedProgram& layout);

}  // namespace lull::graph
