// From a Program to kernels, in this order. Each pass takes about linear time.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "graph/program.h"
#include "kernels/kernel.h"

namespace lull::graph {

// Turns the maximum of relus into the relu of a maximum, which has fewer elements. Like the next,
// it gives nothing if it has nothing to do.
std::optional<Program> PoolFirst(const Program& program);

// Replaces independent ops of one signature with one op on a stack of their operands. It comes
// before Expand, so the backward pass is batched as the forward pass is.
std::optional<Program> AutoBatch(const Program& program);

// What a check reports if it stands for several. A run without batches tells which has failed.
inline constexpr int32_t kBatchedCheck = -1;

// Replaces each derivative and each kVmap with plain instructions, inner ones first, and each op
// that has an `expand` rule with that.
Program Expand(const Program& program);

// Replaces each op that has a body with that body.
Program InlineBodies(Program program);

// Makes each collective wait for the one before it and for the checks between them, and run as
// early as it then can. The last becomes an output if it is none, so no later pass drops, merges or
// reorders any.
Program ChainCollectives(Program program);

// Drops history and dead code, merges equal instructions, and removes those that do nothing. What
// remains is inputs, fills, views, and work on arrays that are not empty.
Program Simplify(const Program& program);

// Turns the marks that look for NaN or infinity into checks. It takes a simplified program, as do
// those below. A check's value is a Finding.
Program CheckMarks(Program program);
struct Finding {
  int32_t position;  // Of several, the lowest came first.
  Id source;
  bool in_derivative, is_infinity;

  int64_t Pack() const {
    return (position + int64_t{1}) << 33 | int64_t{source} << 2 | in_derivative << 1 | is_infinity;
  }
  static Finding Unpack(int64_t value) {
    return {static_cast<int32_t>((value >> 33) - 1), static_cast<Id>(value >> 2 & INT32_MAX),
            (value & 2) != 0, (value & 1) != 0};
  }
};

// Cuts the forward pass of a thrifty gradient into segments, each of which runs again when the
// backward pass comes to it.
Program PickCheckpoints(Program program);

// Copies a small slice at once, and moves a lookup ahead, where it would keep a large array alive
// or keep a scatter from working in place.
Program ReadPartsEarly(Program program);

// Lets a later loop compute large elementwise values again, where that is cheaper than storing
// them.
Program Recompute(Program program);

// Leaves a bias to its matmul or convolution: always, or where adding it would take a loop of its
// own.
Program FoldBiases(Program program, bool always);

// For a GPU. Gives products their 16-bit factors and results directly.
Program NarrowProducts(Program program);

// For a GPU. Leaves a relu to the matmul before it.
Program FoldRelus(Program program);

// For each instruction, the order of axes in which it runs, if it is a loop, and lays out its
// result. It follows the operands and the readers, so as to spare strided reads and copies. Inputs
// and outputs are row-major.
std::vector<Order> ChooseOrders(const Program& program);

// A program whose values all have a place in memory. The slot of an instruction that is not a view
// is its Id; a fill's slot is its argument, read with strides of zero.
struct Layout {
  Program program;
  std::vector<kernels::View> views;
  std::vector<Order> orders;
  std::vector<bool> seams;  // The values that share no loop with their users, if there are any.

  Id SlotOf(Id id) const { return views[id].address.slot; }
};
// Follows ChooseOrders, and adds a copy wherever a kernel or an output cannot use a view as it is.
Layout LayOut(const Program& program);

// For the CPU. The memo keeps whole kernels, so this ends a costly expression where another input
// joins it. If its own inputs stay the same it is spared, and if not, little is lost.
void MarkSeams(Layout& layout);

// A kernel, and the slots that it touches.
struct Task {
  kernels::Kernel kernel;
  absl::InlinedVector<Id, 2> members;  // The instructions that it computes.
  absl::InlinedVector<Id, 4> reads, writes;
  // It runs only for the memo. Its result has no place otherwise, and its readers do without.
  bool is_optional = false;
  bool in_place = false;  // Whether it builds its one result in its ReusableSlot.
};

// Tasks in an order in which they can run. With `fuse`, elementwise ops and reductions over the
// same shape share a loop, and pass their values in registers.
std::vector<Task> FormTasks(Layout& layout, bool fuse);

// Joins loops that follow a row reduction into its kernel, so that softmax is one pass over memory.
void ChainRows(const Layout& layout, std::vector<Task>& tasks);

// For the CPU. Packs weights in a task of their own, once for all the products that use them. Where
// only the memo could make that pay, the task is optional.
void PackWeights(Layout& layout, std::vector<Task>& tasks);

// A slot that takes over the memory of an input, or of a slot that has done so before it.
struct Overwrite {
  Id output, input;
};
struct Commit {
  size_t first_task;  // From here on, tasks cannot fail, and start after all the others.
  std::vector<Overwrite> overwrites;
};
// Lets scatters and final loops, such as an optimizer's update, work in place, and moves them to
// the end. A scatter into a temporary works in place where it stands.
Commit PlanCommit(const Layout& layout, std::vector<Task>& tasks);

// The slot in whose memory the task could build its one result, or kNone.
Id ReusableSlot(const Layout& layout, const Task& task);

// For each slot, whether it holds an output.
std::vector<bool> OutputSlots(const Layout& layout);

}  // namespace lull::graph
