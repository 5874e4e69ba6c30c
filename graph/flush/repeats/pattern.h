// All that a capture has read of its nodes. A graph that shows the same would give the same
// capture, so one pass over it takes the place of the walk, the retention and the search for a
// plan.
#pragma once

#include <cstdint>
#include <vector>

#include "graph/flush/capture.h"

namespace lull::graph {

struct Pattern {
  struct Expected {
    uint64_t state;  // The node's op and flags, and whether it is held.
    Attribute attribute;
    int64_t depth;
    uint32_t edges;  // Its references from within the flush.
    uint32_t age;    // The calls since its own, if those decide the order.
  };
  // An instruction with a detail, an input or a check, which most have not.
  struct Special {
    Id id;
    int64_t floor;  // A derivative's.
  };

  std::vector<Expected> nodes;
  // The roots, and the Program's operands. Going from the last instruction to the first, an Id that
  // is met for the first time is its complement.
  std::vector<Id> roots, operands;
  std::vector<Special> specials;
  uint64_t request = 0;
  uint64_t config_version = 0;
};

// Whether a Pattern can tell all that the capture depends on.
bool HasPattern(const Capture& capture);

// These two need GraphMutex(). The first takes a new capture, before anything changes its nodes.
Pattern PatternOf(const FlushRequest& request, const Roots& roots, const Capture& capture);
// Gives the capture this graph's nodes, inputs, arguments and checks, if the graph matches. It
// changes no node.
bool Match(const Pattern& pattern, const FlushRequest& request, const Roots& roots,
           Capture& capture);

}  // namespace lull::graph
