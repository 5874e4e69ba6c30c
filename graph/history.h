// What tracked nodes remember, and where it leads.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "graph/node.h"

namespace lull::graph {

struct Survey {
  int64_t floor;                // See GradientDetail.
  uint64_t releases;            // ReleaseCount() when it was made.
  std::vector<Edge> versions;   // Of variables that y depends on, if any were asked for.
  std::vector<bool> connected;  // For each target, whether y depends on it.
};

// Follows y's history as far as it could lead to a target, or with `variables` to a variable.
// Throws GradientError if some of that has been released. Needs GraphMutex().
Survey SurveyHistory(Node* y, std::span<Node* const> targets, bool variables);

// A pending node keeps its inputs until it has been computed. Needs GraphMutex().
void ReleaseHistory(Node* node) noexcept;
// The same in two parts, for a flush that may fail in between.
void MarkReleased(Node* node) noexcept;
// Grows whenever history is released. Needs GraphMutex().
uint64_t ReleaseCount();

}  // namespace lull::graph
