// How a loop is best walked. Each choice depends on nothing but the loop, so threads change no bit.
#pragma once

#include "kernels/ir/kernel.h"

namespace lull::kernels::cpu {

// With generated code, and operands in the L2 cache.
double NsPerElement(const VectorCode& code);

// Reorders the loop's axes, and returns their old numbers. Vectors run along the last, so a short
// axis gives way to a long one. The one before it is that along which a staged operand lies.
Dims ArrangeAxes(LoopNest& loop);

// Tile sizes for a loop that runs alone.
Dims ChooseTile(const LoopNest& loop);

}  // namespace lull::kernels::cpu
