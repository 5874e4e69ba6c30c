// kGather, which automatic batching emits: a stack of rows, each from any operand or a scalar.
//
// An operand of any shape counts as its elements in rows of the result's size. The op's argument is
// the first of a table among the constants, with a Pick for each row.
#pragma once

#include <span>

#include "graph/program/value.h"
#include "kernels/ir/kernel.h"

namespace lull::graph {

using Pick = kernels::GatherKernel::Pick;

// The picks name their sources by Id. It is a view where that will do.
Value Gather(Program& program, const Type& type, std::span<const Pick> picks);

// The pick for one row of a kGather, with an operand's number for its source.
Pick PickOf(const Program& program, Id gather, int64_t row);

}  // namespace lull::graph
