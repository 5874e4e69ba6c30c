// Finding a loop's body among a program's instructions, and appending loops.
#pragma once

#include <span>
#include <vector>

#include "graph/program/free_placeholders.h"
#include "graph/program/loop.h"
#include "graph/program/value.h"

namespace lull::graph {

// Both are sorted.
struct Region {
  std::vector<Id> members;   // With the loops nested in it, and without its own placeholders.
  std::vector<Id> captured;  // What those and the roots use from outside.
};
// The part of a loop's body that the roots need.
Region RegionOf(const Program& program, FreePlaceholders& free, const LoopOp<Id>& loop,
                std::span<const Id> roots);

inline LoopOp<Id> LoopAt(const Program& program, Id id) {
  return LoopOp<Id>::Unpack(program.instructions[id].attribute, program.OperandsOf(id));
}
inline int64_t RowsOf(Value loop) { return loop.shape()[0]; }

// Tracked, if it is a float.
Value LoopPlaceholder(Program& program, const Type& type);
Value EmitLoop(Program& program, const LoopOp<Id>& loop, int64_t rows);
Value Stack(Value loop, Value each);
Value Final(Value loop, Value state);
// How many iterations it ran, on the host.
Value Iterations(Value loop);

}  // namespace lull::graph
