// Finding a loop's body among a program's instructions, and appending loops.
#pragma once

#include <span>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "graph/loop.h"
#include "graph/placeholder_sets.h"
#include "graph/value.h"
#include "kernels/hash_map.h"

namespace lull::graph {

// For each instruction, the placeholders that it depends on, less those of loops that it only takes
// results from. It follows a program as that grows.
class FreePlaceholders {
 public:
  // Sorted.
  std::span<const int64_t> Of(const Program& program, Id id) {
    return sets_.KeysOf(SetOf(program, id));
  }
  // Instructions that share a number have the same placeholders.
  PlaceholderSets::Set SetOf(const Program& program, Id id);

 private:
  PlaceholderSets sets_;
  std::vector<PlaceholderSets::Set> of_;
  HashMap<Id, std::vector<int64_t>> own_;  // Each loop's placeholders, sorted.
};

// Both are sorted.
struct Region {
  std::vector<Id> members;   // With the loops nested in it, and without its own placeholders.
  std::vector<Id> captured;  // What those and the roots use from outside.
};
// That part of a loop's body which the roots need.
Region RegionOf(const Program& program, FreePlaceholders& free, const Loop<Id>& loop,
                std::span<const Id> roots);

inline Loop<Id> LoopAt(const Program& program, Id id) {
  return Loop<Id>::Unpack(program.instructions[id].attribute, program.OperandsOf(id));
}
inline int64_t RowsOf(Value loop) { return loop.shape()[0]; }

// Tracked, if it is a float.
Value LoopPlaceholder(Program& program, const Type& type);
Value EmitLoop(Program& program, const Loop<Id>& loop, int64_t rows);
Value Stack(Value loop, Value each);
Value Final(Value loop, Value state);
// How many iterations it ran, on the host.
Value Iterations(Value loop);

}  // namespace lull::graph
