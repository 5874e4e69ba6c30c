// Code on bytes and booleans has i32 lanes, which use a quarter of each load. Where no value needs
// more than a byte, it can have lanes of u8 and i8 instead.
#pragma once

#include "kernels/ir/kernel.h"

namespace lull::kernels::cpu {

// Does so if it can, and the rows are long enough. A reduction then gives bytes, which a fold must
// widen into its operand's slot.
void TryByteLanes(LoopNest& loop);

bool HasByteLanes(const VectorCode& code);

}  // namespace lull::kernels::cpu
