// What a flush would do, in words.
#pragma once

#include <optional>
#include <span>
#include <string>

#include "graph/flush/capture.h"

namespace lull::graph {

// The kernels of a flush of these, one on each line, and then notes on lines that start with #.
std::string ExplainFlush(std::span<Node* const> targets);

// How it differs from the nearest plan in the cache. Empty if its own is there.
std::optional<std::string> WhyNewPlan(const Program& program, std::span<const Site> sites);

}  // namespace lull::graph
