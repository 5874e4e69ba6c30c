#pragma once

#include <cstdint>

#include "graph/program/value.h"

namespace lull::graph {

// A kRandom, whose chunk may start anywhere. The argument numbers the draw.
Value EmitDraw(const Type& type, Value seed, Value limit, Draw draw, int32_t argument);

}  // namespace lull::graph
