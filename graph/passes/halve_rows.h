// Loops whose rows never meet, as those of a recurrent network's batch do not.
#pragma once

#include <optional>
#include <vector>

#include "graph/program/program.h"

namespace lull::graph {

// A loop's body for half of the rows of its states.
struct HalfBody {
  Program program;
  std::vector<bool> halved_inputs;  // It reads the others whole. Every output is halved.
};

// It takes an optimized body with no test. It gives nothing if rows meet, or if its products are
// too short to need a second thread, or long enough to share among threads by themselves.
std::optional<HalfBody> HalveRows(const Program& body);

}  // namespace lull::graph
