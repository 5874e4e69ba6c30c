// Which instructions could share a loop.
#pragma once

#include <cstdint>
#include <vector>

#include "graph/program/value.h"

namespace lull::graph {

// Whether a loop should take in a pad or a concat of that shape. Cutting the loop takes about 150
// ns, in which a kernel that only moves elements is done with a short vector.
bool MovesInLoop(const Shape& shape);

// Whether it is an elementwise op or a reduction.
bool RunsInLoop(const Program& program, Id id);
// The shape that such an op's loop runs over.
const Shape& DomainOf(const Program& program, Id id);
// Whether the user could take the operand from a register of the same loop.
bool ReadsInStep(const Program& program, Id user, Id operand);
// Whether the user looks elements up in the operand.
bool IsTableOf(const Program& program, Id user, Id operand);
// Whether it is a reshape that only adds or drops axes of size 1.
bool OnlyChangesUnitAxes(const Program& program, Id id);
// A concat that makes a last axis of a few places, such as the parts of complex numbers.
bool IsShortStack(const Program& program, Id id);

// An elementwise op's value in the vector IR, rounded to its type.
kernels::Vector LowerElement(Value y, Vectors operands);
// An elementwise op's cost, in vector instructions.
int CostOf(Value y);

// For each instruction, one that stands for all those that could share a loop with it. A loop over
// fewer elements than that does not count.
std::vector<Id> LoopLeaders(const Program& program, int64_t min_size = 0);

}  // namespace lull::graph
