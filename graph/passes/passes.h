// Passes from one Program to another. Each pass takes about linear time.
#pragma once

#include <cstdint>
#include <optional>

#include "graph/program/program.h"

namespace lull::graph {

// Gives each complex value a last axis of two floats, as it has in memory. A derivative for such a
// pair is PyTorch's complex gradient. It gives nothing if there is no such value.
std::optional<Program> LowerComplex(const Program& program);

// Turns the maximum of relus into the relu of a maximum, which has fewer elements. It gives nothing
// if it has nothing to do.
std::optional<Program> PoolFirst(const Program& program);

// Makes each collective wait for the one before it and for the checks between them, and run as
// early as it then can. The last becomes an output if it is none, so no later pass drops, merges or
// reorders any.
Program ChainCollectives(Program program);

// Transposes a small weight before the loop that multiplies a few rows by it, which would otherwise
// pack it in each iteration. It takes an expanded program.
Program TurnLoopWeights(Program program);

// Drops history and dead code, merges equal instructions, and removes those that do nothing. What
// remains is inputs, fills, views, and work on arrays that are not empty.
Program Simplify(const Program& program);

// Turns the marks that look for NaN or infinity into checks. It takes a simplified program, as do
// those below. A check's value is a NanReport.
Program CheckMarks(Program program);
struct NanReport {
  int32_t position;  // Of several, the lowest came first.
  Id source;
  bool in_derivative, is_infinity;

  int64_t Pack() const {
    return (position + int64_t{1}) << 33 | int64_t{source} << 2 | in_derivative << 1 | is_infinity;
  }
  static NanReport Unpack(int64_t value) {
    return {static_cast<int32_t>((value >> 33) - 1), static_cast<Id>(value >> 2 & INT32_MAX),
            (value & 2) != 0, (value & 1) != 0};
  }
};

// Cuts the forward pass of a gradient under AutoCheckpoint into segments, each of which runs again
// when the backward pass comes to it.
Program PickCheckpoints(Program program);

// Copies a small slice at once, and moves a lookup ahead, where it would keep a large array alive
// or keep a scatter from working in place.
Program ReadPartsEarly(Program program);

// Lets a later loop compute large elementwise values again, where that is cheaper than storing
// them. A softmax over long rows does so for its backward pass, and with `in_any_softmax` for its
// own last loop too.
Program Recompute(Program program, bool in_any_softmax);

// A library's fast kernels need each line of a matrix to start and end on a multiple of 16 bytes,
// and the logits of 50,257 words do not. This gives large products padded factors, which the loops
// that compute those write at once, and leaves views of their results.
Program PadProducts(Program program);

// Gives attention the forms that a library's fused kernels take: a mask of floats, and gradients
// from the forward kernel's result and statistics.
Program PrepareAttention(Program program);

// Sums each example's rows first, and the examples' totals then. A GPU needs two launches either
// way, but the second is then small, and can wait for others of its form.
Program SumInStages(Program program);

// Adds the casts that a back end's products need. Our own give only a lane type. A library's take
// only factors of one float type.
Program ConvertFactors(Program program, bool has_own_products);

// Lets a kernel write its results straight into their concat, as a projection that makes all of q,
// k and v wants their gradients.
Program JoinResults(Program program);

// Turns sums into large slices, takes of single elements, pools of few channels and the copies of
// large checks into elementwise ops, which can share a loop.
Program MovementToLoops(Program program);

// Computes values with a short last axis as one array for each place along it, if they are made by
// broadcasting and only reduced.
Program UnrollShortAxes(Program program);

// Does to a whole array the arithmetic that is done to each place of its short last axis.
Program RejoinParts(Program program);

// Decomposes each op whose kernel its device's back end lacks, or else moves it to the host,
// between transfers.
Program FallBackToHost(Program program);
bool LacksKernel(DeviceIndex device, const OpRules& rules);

}  // namespace lull::graph
