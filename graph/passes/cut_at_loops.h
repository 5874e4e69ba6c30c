// Cuts a program at its outermost loops.
#pragma once

#include <algorithm>

#include "graph/passes/cut.h"
#include "graph/program/program.h"

namespace lull::graph {

inline bool HasLoops(const Program& program) {
  return std::ranges::count(program.instructions, Op::kLoop, &Instruction::op) > 0;
}

// The program must be expanded, and have no checkpoint.
Cut CutAtLoops(const Program& program);

}  // namespace lull::graph
