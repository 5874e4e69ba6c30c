// Questions about loops that every back end, and the planner, asks.
#pragma once

#include <cstdint>

#include "kernels/ir/kernel.h"

namespace lull::kernels {

// A sum takes at most this many elements along a row, or this many rows, before its partial
// result is set aside, so that rounding errors grow with the logarithm of its length.
inline constexpr int64_t kMaxBlockColumns = 4096;
inline constexpr int64_t kMaxBlockRows = 256;
// Each reduction of a loop may take a register for good.
inline constexpr int kMaxReductions = 8;

// Drops axes of size 1, and merges neighbours that every operand walks as one. One axis remains.
void Coalesce(LoopNest& loop);

// Some of a view's axes, as few as possible, with strides in bytes.
struct ByteWalk {
  ByteWalk(const Dims& all, const View& view, size_t first, size_t end);

  Dims dims, strides;
};

bool Reduces(const LoopNest& loop);
// Whether a reduction runs along the axis. With `partly`, only one that keeps another axis counts.
bool ReducesAlong(const LoopNest& loop, size_t axis, bool partly = false);

// Whether, with the loop's first dim cut into `rows` parts, each part touches only its own share of
// the operand's slot, which holds `elements`.
bool StaysInRow(const LoopNest& loop, const View& operand, int64_t rows, int64_t elements);

}  // namespace lull::kernels
