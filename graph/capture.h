// The walk from live nodes to a Program.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "graph/flush.h"
#include "graph/node.h"
#include "graph/program.h"

namespace lull::graph {

// What a flush knows of one instruction's node.
struct Captured {
  Node* node;
  // Noted in the walk, so that the passes after it need not visit the nodes again.
  uint64_t outside;    // References, less those from other captured nodes.
  bool has_history;    // After this flush.
  bool in_this_step;   // It was recorded in the current step.
  bool worth_keeping;  // As history, rather than computing it again.
  bool is_repeat;      // An earlier flush has computed it, and did not store it.
  bool light;          // Elementwise, or a view.

  bool abstract = false;   // It depends on a placeholder, and so never has a value.
  bool promised = false;   // It is an input whose value an open flush has promised.
  bool required = false;   // A target, or part of the transaction.
  bool root = false;       // That, or taken along.
  bool released = false;   // By this flush.
  bool reachable = false;  // From outside the flush, directly or as history.
  bool survives = false;   // That, or as an input of a node that stays pending.
  bool wanted = false;     // Someone may ask for its value later.
  bool cheap = false;      // Stored after this flush, or light over values that are cheap.
  bool stored = false;     // By this flush.
};

struct CheckSite {
  Id id;
  Origin origin;
  int64_t size;
  Counted<Detail> detail;
};

struct Site {
  Origin origin;
  std::string variable;  // Its name, if it is a version of one.
};

// All of it but `Captured::node` stays valid once GraphMutex() is unlocked.
struct Capture {
  Program program;
  std::vector<Captured> nodes;
  std::vector<kernels::Buffer> inputs;
  std::vector<uint64_t> arguments;
  std::vector<CheckSite> checks;
  std::vector<Site> sites;  // For each instruction, under a watch or a profile.
  std::vector<std::pair<Id, Counted<Failure>>> failed_inputs;
  std::vector<Id> unfetched;  // Inputs without a value yet. It can run only if there are none.
  std::vector<Id> promised_inputs;
  std::vector<Edge> owed;  // Roots that may have no other owner.
  // Why one of those was not kept. The gradient fails with it, since whoever asked for that counted
  // on the earlier write.
  Counted<Failure> broken_promise;
  std::string aftermath;      // Ends the message of a check that fails.
  Id gradient = kNone;        // That of the request.
  bool communicates = false;  // It has a collective, or the history of one.

  // Keeps the memory, for the next flush.
  void Clear();
};

// Fills `capture`, and changes no node. Returns false if another flush has claimed a node that this
// one needs. Throws ScopeError if a target depends on a placeholder. Needs GraphMutex().
bool CaptureFlush(const FlushRequest& request, std::span<const Edge> taken_along,
                  bool takes_promises, Capture& capture);

// The instructions that have operands, by the call that recorded them. Needs GraphMutex().
std::vector<std::vector<Id>> CallsInOrder(const Capture& capture);

// Fills `capture` with the pending nodes of a trace that the outputs need. Every other node is an
// input. Needs GraphMutex().
void CaptureBody(std::span<Node* const> outputs, uint64_t trace, Capture& capture);

}  // namespace lull::graph
