#pragma once

#include <cstdint>
#include <string>

#include "graph/program/program.h"

namespace lull::graph {

// How far the passes have come. Each phase allows fewer ops than the one before it.
enum class Phase : uint8_t {
  kCaptured,
  kExpanded,    // No derivative and no vmap. What they have left behind is dead code.
  kSimplified,  // No alias but marks, no control flow, no placeholder and no history.
  kLowered,     // For one device.
};

// What is wrong with the program, with the instruction. Empty if nothing is.
std::string Verify(const Program& program, Phase phase);

}  // namespace lull::graph
