// The walk from live nodes to a Program, and the choice of what a flush stores.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "graph/flush.h"
#include "graph/node.h"
#include "graph/program.h"

namespace lull::graph {

// What a flush knows of one instruction's node.
struct Captured {
  Node* node;
  uint32_t edges = 0;     // From other captured nodes.
  bool required = false;  // A target, or part of the transaction.
  bool root = false;      // That, or taken along.
  bool released = false;  // By this flush.
  bool alive = false;     // After this flush.
  bool wanted = false;    // Someone may ask for its value later.
  bool cheap = false;     // Elementwise over values that will be stored.
  bool stored = false;    // By this flush.
};

struct CheckSite {
  Id id;
  Origin origin;
  std::shared_ptr<const Detail> detail;
};

// All of it but `Captured::node` stays valid once GraphMutex() is unlocked.
struct Capture {
  Program program;
  std::vector<Captured> nodes;
  std::vector<kernels::Buffer> inputs;
  std::vector<uint64_t> arguments;
  std::vector<CheckSite> checks;
  std::vector<std::pair<Id, std::shared_ptr<Failure>>> failed_inputs;

  // Keeps the memory, for the next flush.
  void Clear();
};

// Fills `capture`, and changes no node. Returns false if another flush has claimed a node that this
// one needs. Needs GraphMutex().
bool CaptureFlush(const FlushRequest& request, std::span<const Edge> taken_along, Capture& capture);

}  // namespace lull::graph
