// The walk from live nodes to a Program.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "absl/functional/function_ref.h"
#include "graph/flush/request.h"
#include "graph/nodes/node.h"
#include "graph/program/program.h"

namespace lull::graph {

struct Plan;
// The plan of a program's last run, which the plan cache alone keeps alive.
struct PlanHint {
  std::weak_ptr<const Plan> plan;
  int64_t plans_built = 0;  // The counter, when that cache was last asked for it.
};

// What the walk notes of one instruction's node, so that later steps need not visit that again.
struct Captured {
  Node* node;
  uint64_t outside;  // References, less those from other captured nodes.
  bool has_history;
  bool in_this_step;   // It was recorded in the current step.
  bool worth_keeping;  // As history, rather than computing it again.
  bool is_repeat;      // An earlier flush has computed it, and did not store it.
  bool light;          // Elementwise, or a view.

  bool required = false;  // A target, or part of the transaction.
  bool root = false;      // Required, or taken along.
  bool abstract = false;  // It depends on a placeholder, and so never has a value.
};

// What retention.h decides for a node.
struct Retention {
  bool released = false;   // This flush releases its history.
  bool reachable = false;  // From outside the flush, directly or as history.
  bool survives = false;   // Reachable, or an input of a node that stays pending.
  bool wanted = false;     // Someone may ask for its value later.
  bool cheap = false;      // Stored after this flush, or light over values that are cheap.
  bool stored = false;     // By this flush.

  bool operator==(const Retention&) const = default;
};

// For a flush that starts from values whose checks a GPU has yet to answer.
struct Speculation {
  std::vector<Id> inputs;
  // Why one of those did not come true. The gradient fails with it, since whoever asked for that
  // counted on the earlier write.
  Counted<Failure> failure;
  std::string aftermath;  // Ends the message of a check that fails.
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
  std::vector<Retention> retention;
  std::vector<kernels::Buffer> inputs;
  std::vector<uint64_t> arguments;
  std::vector<CheckSite> checks;
  std::vector<Site> sites;  // For each instruction, under DebugMode or a profile.
  std::vector<std::pair<Id, Counted<Failure>>> failed_inputs;
  std::vector<Id> unfetched;      // Inputs without a value yet. It can run only if there are none.
  std::vector<Edge> extra_roots;  // Those that may have no other owner.
  Speculation speculation;
  Id gradient = kNone;        // The request's gradient, if it has one.
  bool communicates = false;  // It has a collective, or the history of one.
  // Whether the nodes' calls gave the instructions their order, and whether they gave them marks.
  bool is_in_call_order = false, follows_calls = false;
  PlanHint plan;

  // Keeps the memory, for the next flush.
  void Clear();
  // Keeps the structure too, for a flush that repeats this one.
  void ClearData();
};

// The targets, the transaction, and what is pending of the rest.
using Roots = absl::InlinedVector<Node*, 4>;
Roots RootsOf(const FlushRequest& request, std::span<const Edge> taken_along);

// Whether only another thread may compute it. Needs GraphMutex().
bool IsAnothersWrite(const Node* node);

// Fills `capture`, and changes no node. Returns false if another flush has claimed a node that this
// one needs. Throws ScopeError if a target depends on a placeholder. Needs GraphMutex().
bool CaptureFlush(const FlushRequest& request, std::span<const Edge> taken_along, bool speculates,
                  Capture& capture);

// The instructions that have operands, by the call that recorded them. Needs GraphMutex().
std::vector<std::vector<Id>> CallsInOrder(const Capture& capture);

// Fills `capture` with the nodes of a body that the outputs need. Every other node is an input.
// Needs GraphMutex().
using IsInBody = absl::FunctionRef<bool(const Node*)>;
void CaptureBody(std::span<Node* const> outputs, IsInBody is_in_body, Capture& capture);

}  // namespace lull::graph
