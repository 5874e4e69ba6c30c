#pragma once

#include <string>

#include "graph/program/program.h"

namespace lull::graph {

// As in `%2 = slice(%1, $0) axis=1 : f32 (3, 4)`, where $0 is an argument. There is no newline.
std::string Print(const Program& program, Id id);

// A line for each instruction, one for the outputs, and then the bodies.
std::string Print(const Program& program);

}  // namespace lull::graph
