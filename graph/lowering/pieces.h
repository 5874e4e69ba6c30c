// Pads, rolls and short concats, seen as pieces of their operands. A loop reads those where they
// lie, so the moved array is never written.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "graph/program/value.h"
#include "kernels/ir/kernel.h"

namespace lull::graph {

// The elements of a value at which every index lies within its bound. Each view has the value's
// axes, and may reach outside its slot elsewhere.
struct Piece {
  struct Bound {
    kernels::View index;
    int64_t length;
  };
  kernels::View view;
  std::vector<Bound> bounds;
};
// An element is that of the first piece to have it. The last has no bounds.
using Pieces = std::vector<Piece>;

// An operand with more is written to memory first.
inline constexpr size_t kMaxPieces = 4;

struct PiecePlan {
  bool has_pieces = false;  // Whether pieces describe it, in place of a kernel of its own.
  bool passes_on = false;   // Whether its views have pieces too, since only loops read them.
  Id first_loop = kNone;    // The first that reads it directly.
};
// For each instruction. Empty if none has pieces.
std::vector<PiecePlan> PlanPieces(const Program& program);

// The pieces of y from those of its operands. Empty for a view that they cannot express.
Pieces PiecesOf(Value y, std::span<Pieces> operands);

}  // namespace lull::graph
