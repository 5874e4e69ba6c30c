// What tracked nodes remember, and where it leads.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "graph/nodes/node.h"
#include "kernels/memory/hash_map.h"

namespace lull::graph {

// Where to follow history to, besides the targets.
enum class Seek : uint8_t { kNothing, kVariables, kDuals };

struct Survey {
  int64_t floor;                // See DerivativeDetail.
  uint64_t releases;            // ReleaseCount() when it was made.
  std::vector<Edge> found;      // The versions of variables, or the duals, that the ys depend on.
  std::vector<bool> connected;  // For each target, whether they depend on it.
  bool met_custom = false, met_lookup = false, met_collective = false;
  bool met_stored = false;  // Releasing such a node would drop its inputs.
};

// Follows the ys' history as far as it could lead to a target, or to what is sought. Throws
// GradientError if some of that has been released. Needs GraphMutex().
Survey SurveyHistory(std::span<Node* const> ys, std::span<Node* const> targets, Seek seek);

// Stamps these pending derivatives and their history above the floor with a new walk, which it
// returns. Needs GraphMutex().
uint64_t MarkHistory(std::span<Node* const> derivatives, int64_t floor);

// The kCustom nodes on the way from the targets to the ys. Needs GraphMutex().
std::vector<Edge> CustomsBetween(std::span<Node* const> ys, std::span<Node* const> targets,
                                 int64_t floor);

struct SparseRead {
  std::vector<Edge> takes;  // Those that have a value of their own.
  bool in_bodies = false;   // Whether there are others.
};

// The lookups of each version that the ys read only through nodes with a LookupDetail. Needs
// GraphMutex().
HashMap<const Node*, SparseRead> SparseReads(std::span<Node* const> ys);

// Says that a derivative has reached that node, whose history is gone.
std::string DescribeReleased(const Node* node);

// A pending node keeps its inputs until it has been computed. Needs GraphMutex().
void ReleaseHistory(Node* node) noexcept;
// The first half of ReleaseHistory, for a flush that may fail before the second.
void MarkReleased(Node* node) noexcept;
// Grows whenever history is released. Needs GraphMutex().
uint64_t ReleaseCount();

}  // namespace lull::graph
