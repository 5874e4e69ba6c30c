#include "kernels/cpu/loops/tiling.h"

#include <algorithm>
#include <bit>
#include <cstdlib>
#include <numeric>

#include "kernels/cpu/loops/byte_lanes.h"
#include "kernels/ir/loop_nest.h"

namespace lull::kernels::cpu {
namespace {

// Long enough to hide the cost of starting a tile, and short enough to balance the threads.
constexpr double kTileNs = 4000;
// A reduction's partial results take at most the inverse of this share of its input.
constexpr int64_t kMinReducedRows = 32;
// Keeps a tile's column totals in the L1 cache.
constexpr int64_t kMaxTotalColumns = 1024;
// A transposing tile has runs of a few cache lines both ways.
constexpr int64_t kMaxTransposedColumns = 128;
constexpr int64_t kMaxShortAxis = 16;

bool IsStrided(const View& operand, size_t axis) {
  return operand.address.slot != kIndexSlot && std::abs(operand.strides[axis]) > 1;
}

// Compares the time for one run of the last axis, in nanoseconds.
bool IsFasterAlong(const LoopNest& loop, size_t axis) {
  const auto length = static_cast<double>(loop.dims.back());
  double lanes = 16, row_ns = 1, staging_ns = 0;
  for (const VectorInstruction& instruction : loop.code) {
    if (SizeOf(instruction.lane) == 8) lanes = 8;
    if (!HasOperand(instruction.opcode)) continue;
    const View& operand = loop.operands[instruction.immediate];
    row_ns += IsReduction(instruction.opcode) ? 4 : 0.3;
    if (IsStrided(operand, axis))
      staging_ns += length <= 4 ? 0.05 * length : length <= lanes ? 0.7 : 1.4;
  }
  const double vector_ns = 16 * NsPerElement(loop.code);
  return 1.3 * (staging_ns + vector_ns * length / lanes) <
         row_ns + vector_ns * (length <= lanes ? 1 : 2);
}

}  // namespace

double NsPerElement(const VectorCode& code) {
  double ns = 0;
  for (const VectorInstruction& instruction : code) {
    switch (instruction.opcode) {
      case Opcode::kConstant: break;
      case Opcode::kLookUp: ns += 0.5; break;
      case Opcode::kDivide:
      case Opcode::kSqrt: ns += 0.25; break;
      case Opcode::kLoad:
      case Opcode::kStore: ns += 0.06; break;
      default: ns += 0.015;
    }
  }
  return HasByteLanes(code) ? ns / 4 : ns;
}

Dims ArrangeAxes(LoopNest& loop) {
  const size_t rank = loop.dims.size();
  Dims order(rank);
  std::iota(order.begin(), order.end(), 0);
  if (rank == 1) return order;
  const auto move = [&](size_t from, size_t to) {
    const auto rotate = [&](Dims& dims) {
      std::rotate(dims.begin() + from, dims.begin() + from + 1, dims.begin() + to + 1);
    };
    rotate(order);
    rotate(loop.dims);
    for (View& operand : loop.operands) rotate(operand.strides);
  };
  size_t longer = rank - 1;
  while (longer > 0 && loop.dims[longer] <= kMaxShortAxis) --longer;
  if (longer < rank - 1 && loop.dims[longer] > kMaxShortAxis && IsFasterAlong(loop, longer))
    move(longer, rank - 1);
  for (const View& operand : loop.operands) {
    const size_t along = std::ranges::find(operand.strides, 1) - operand.strides.begin();
    if (!IsStrided(operand, rank - 1) || along == rank) continue;
    move(along, rank - 2);
    break;
  }
  return order;
}

Dims ChooseTile(const LoopNest& loop) {
  const size_t inner = loop.dims.size() - 1;
  int64_t budget = std::bit_ceil(static_cast<uint64_t>(kTileNs / NsPerElement(loop.code)) | 64);
  int64_t columns = std::min(loop.dims[inner], budget);
  const int64_t per_float = HasByteLanes(loop.code) ? 4 : 1;
  if (ReducesAlong(loop, inner)) columns = std::min(columns, per_float * kMaxBlockColumns);
  for (size_t axis = 0; axis < inner; ++axis) {
    if (ReducesAlong(loop, axis)) columns = std::min(columns, per_float * kMaxTotalColumns);
  }
  const auto is_transposed = [&](const View& operand) {
    return IsStrided(operand, inner) && operand.strides[inner - 1] == 1;
  };
  if (inner > 0 && std::ranges::any_of(loop.operands, is_transposed)) {
    const int64_t rows = std::min(loop.dims[inner - 1], 2 * kMaxShortAxis);
    const int64_t fitting = static_cast<int64_t>(std::bit_floor<uint64_t>(budget / rows));
    columns =
        std::min(columns, std::max(kMaxTransposedColumns, rows <= kMaxShortAxis ? fitting : 0));
    budget = std::max(budget, rows * columns);
  }

  Dims tile(loop.dims.size(), columns);
  int64_t reduced_rows = 1;
  for (size_t axis = inner; axis-- > 0;) {
    budget = std::max<int64_t>(budget / tile[axis + 1], 1);
    tile[axis] = std::min(loop.dims[axis], budget);
    if (ReducesAlong(loop, axis)) {
      tile[axis] = std::min({loop.dims[axis], std::max(budget, kMinReducedRows / reduced_rows),
                             kMaxBlockRows / reduced_rows});
      reduced_rows *= tile[axis];
    }
  }
  return tile;
}

}  // namespace lull::kernels::cpu
