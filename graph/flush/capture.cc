#include "graph/flush/capture.h"

#include <algorithm>
#include <limits>
#include <optional>
#include <ranges>
#include <utility>

#include "graph/base/modes.h"
#include "graph/base/settings.h"
#include "graph/flush/annotate.h"
#include "graph/flush/retention.h"
#include "graph/nodes/child_graphs.h"
#include "graph/nodes/collectives.h"
#include "graph/nodes/history.h"
#include "graph/program/derivative.h"
#include "graph/program/footprint.h"
#include "graph/program/loop.h"

namespace lull::graph {
namespace {

// How far a flush follows history, which it learns from the derivatives that it meets.
struct Reach {
  int64_t floor = std::numeric_limits<int64_t>::max();
  std::vector<Node*> derivatives;
};

// Appends nodes in post-order, without recursion.
class Walker {
 public:
  // What it has met, so that a plain flush pays for none of it.
  struct Met {
    bool placeholder = false, released = false, clip = false, debug = false,
         auto_checkpoint = false, past_collective = false;
    std::vector<Node*> collectives;
  };

  // With a test for a body, it walks that body alone.
  Walker(Capture& capture, const Reach& reach, std::optional<IsInBody> is_in_body = {})
      : capture_(capture),
        reach_(reach),
        history_(MarkHistory(reach.derivatives, reach.floor)),
        is_in_body_(is_in_body) {
    capture.Clear();
  }

  void Speculate() { speculates_ = true; }

  void Keep(Edge root) { capture_.extra_roots.push_back(std::move(root)); }
  const Met& met() const { return met_; }
  bool HasVisited(const Node* node) const { return node->walk == walk_; }
  const Reach& reach() const { return reach_; }
  // Whether it has left out history that a derivative which it met may need.
  bool CutTooEarly() const { return reach_grew_ && deepest_cut_ > reach_.floor; }

  // Returns false as Visit does.
  bool VisitOtherResultsOfLoops() {
    while (!running_loops_.empty()) {
      const Node* loop = running_loops_.back();
      running_loops_.pop_back();
      for (const WeakNode& entry : *std::get<LoopDetail>(*loop->detail).results) {
        const Edge result = entry.Lock();
        if (!result || !result->is_held() || result->evaluated || result->claimed ||
            HasVisited(result.get()))
          continue;
        if (!Visit(result.get())) return false;
        Keep(result);
      }
    }
    return true;
  }

  // Returns false if it meets a node that another flush has claimed.
  bool Visit(Node* root) {
    if (!Walk(root)) return false;
    capture_.nodes[root->index].root = true;
    return true;
  }
  // Visits a node that need not be stored.
  bool Walk(Node* root) {
    if (root->walk != walk_) stack_.push_back({root, 0});
    while (!stack_.empty()) {
      auto& [node, next] = stack_.back();
      const bool expands = Expands(node);
      if (next == 0 && !is_in_body_) {
        if ((node->claimed && !IsSpeculative(node)) || IsAnothersWrite(node)) return false;
        if (expands && IsDerivative(node->op)) NoteDerivative(node);
      }
      const size_t count = expands ? node->inputs.size() : 0;
      if (next == 0 && expands) std::ranges::for_each(node->inputs, Prefetch);
      while (next < count && node->inputs[next]->walk == walk_) ++next;
      if (next < count) {
        stack_.push_back({node->inputs[next++], 0});
      } else {
        Append(node, expands);
        stack_.pop_back();
      }
    }
    return true;
  }

 private:
  void NoteDerivative(Node* node) {
    const bool is_new = node->walk != history_;
    if (is_new) reach_.derivatives.push_back(node);
    reach_grew_ |= is_new || FloorOf(node) < reach_.floor;
    reach_.floor = std::min(reach_.floor, FloorOf(node));
  }

  bool IsSpeculative(const Node* node) const {
    return speculates_ && node->claimed && node->op == Op::kVersion && node->value;
  }

  // A stored value is a leaf, unless a gradient needs its history.
  bool Expands(const Node* node) const {
    if (is_in_body_) return (*is_in_body_)(node);
    if (IsSpeculative(node)) return false;
    return !node->evaluated.load(std::memory_order_relaxed) || node->walk == history_;
  }

  [[gnu::flatten]] void Append(Node* node, bool expands) {
    Program& program = capture_.program;
    const Id id = program.size();
    node->walk = walk_;
    node->index = id;
    const OpRules& rules = RulesOf(node->op);
    const OpKind kind = rules.kind;
    // Of what has no history, only masks are cheap enough to compute again.
    const bool auto_checkpoint = (node->origin.in.auto_checkpoint || call_modes.auto_checkpoint) &&
                                 (node->depth > 0 || node->type.dtype == boolean);
    met_.auto_checkpoint |= auto_checkpoint;
    // Both are filled where they lie, since a copy would stall on their narrow fields.
    Captured& captured = capture_.nodes.emplace_back(node);
    captured.outside = node->references.load(std::memory_order_acquire);
    captured.has_history = node->has_history();
    captured.in_this_step = node->step == step_;
    captured.worth_keeping = (node->depth == 0 || rules.worth_keeping) && !auto_checkpoint;
    captured.is_repeat = node->computed;
    captured.light = kind == OpKind::kElementwise || kind == OpKind::kView ||
                     node->op == Op::kFill || node->op == Op::kIdentity;

    Instruction& instruction = program.instructions.emplace_back(expands ? node->op : Op::kInput);
    instruction.tracked = node->tracked;
    instruction.has_history = expands && node->depth > 0;
    instruction.type = program.NumberOf(node->type);
    instruction.first_operand = static_cast<int32_t>(program.operands.size());
    instruction.from.source = !is_in_body_ ? id : kNone;
    instruction.from.device = node->device;
    if (expands) {
      // A check's attribute tells the flush which one failed, and keeps checks from being merged.
      instruction.attribute = node->attribute;
      if (CanFail(node->op)) instruction.attribute = CheckTag{id, node->device};
      if (rules.attribute.is_wide)
        instruction.attribute = program.Intern(std::get<WideAttribute>(*node->detail));
      met_.placeholder |= node->op == Op::kPlaceholder;
      if (IsLoopResult(node->op) && !node->evaluated) running_loops_.push_back(node->inputs[0]);
      met_.clip |= node->op == Op::kGradient && node->attribute.As<DerivativeSpec>().clips;
      met_.debug |= node->origin.in.debug != DebugLevel::kOff;
      if (CanFail(node->op))
        capture_.checks.push_back(
            {id, node->origin, static_cast<int64_t>(node->argument), node->detail});
      if (rules.takes_argument) {
        instruction.argument = program.argument_count++;
        capture_.arguments.push_back(node->argument);
      }
      if (node->op == Op::kCheckpoint) AddBody(std::get<BodyDetail>(*node->detail), instruction);
      instruction.operand_count = static_cast<int32_t>(node->inputs.size());
      for (const Node* input : node->inputs) {
        program.operands.push_back(input->index);
        capture_.nodes[input->index].outside -= kEdge;
      }
      if (node->op == Op::kCollective && !is_in_body_) NoteCollective(node, instruction);
    } else if (node->depth > 0) {
      met_.released |= node->released;
      if (!node->released) deepest_cut_ = std::max(deepest_cut_, node->depth);
    }
    if (expands && node->op == Op::kCast && node->depth > 0 && !auto_checkpoint) KeepRounded(node);
    if (is_in_body_ && !expands) {
      instruction.input = input_count_++;
    } else if (node->evaluated.load(std::memory_order_relaxed)) {
      instruction.input = static_cast<int32_t>(capture_.inputs.size());
      capture_.inputs.push_back(node->value);
      if (node->failure && !(node->value && node->failure->thrown())) {
        capture_.failed_inputs.emplace_back(id, node->failure);
      }
    } else if (IsSpeculative(node)) {
      instruction.input = static_cast<int32_t>(capture_.inputs.size());
      capture_.inputs.push_back(node->value);
      capture_.speculation.inputs.push_back(id);
      capture_.nodes[id].outside -= kEdge;  // The in-flight flush's own.
    } else if (node->op == Op::kInput) {
      instruction.input = static_cast<int32_t>(capture_.inputs.size());
      capture_.inputs.emplace_back();
      capture_.unfetched.push_back(id);
    }
  }

  // A product of 16-bit floats is rounded only after its bias. History keeps the rounded value in
  // place of the sums, since it is half the size, and all that a GPU computes.
  void KeepRounded(const Node* cast) {
    if (kernels::SizeOf(cast->type.dtype) != 2) return;
    constexpr int kMaxSteps = 4;
    const Node* at = cast->inputs[0];
    for (int step = 0; step < kMaxSteps && at->references == kEdge; ++step) {
      if (capture_.program.instructions[at->index].input != kNone) return;
      const OpRules& rules = RulesOf(at->op);
      if (rules.kind == OpKind::kKernel && rules.worth_keeping) {
        capture_.nodes[at->index].worth_keeping = false;
        capture_.nodes[cast->index].worth_keeping = true;
      }
      if (rules.kind != OpKind::kView && at->op != Op::kAdd) return;
      at = at->inputs[0];
    }
  }

  // The one before it becomes an operand, so that batching keeps them in order.
  void NoteCollective(Node* node, Instruction& instruction) {
    met_.past_collective |= node->evaluated;
    if (!met_.past_collective && !met_.collectives.empty()) {
      capture_.program.operands.push_back(met_.collectives.back()->index);
      ++instruction.operand_count;
    }
    met_.collectives.push_back(node);
  }

  void AddBody(const BodyDetail& detail, Instruction& owner) {
    Program& program = capture_.program;
    owner.attribute = Number{std::ssize(program.bodies)};
    owner.argument =
        std::exchange(program.argument_count, program.argument_count + detail.body->argument_count);
    program.bodies.push_back(detail.body);
    capture_.arguments.insert(capture_.arguments.end(), detail.arguments.begin(),
                              detail.arguments.end());
  }

  Capture& capture_;
  Reach reach_;
  const uint64_t history_;  // Marks the nodes whose history is followed.
  const std::optional<IsInBody> is_in_body_;
  bool speculates_ = false, reach_grew_ = false;
  int32_t input_count_ = 0;
  int64_t deepest_cut_ = 0;
  Met met_;
  const uint64_t walk_ = NewWalk();
  const uint64_t step_ = ThisThread().step;
  std::vector<std::pair<Node*, size_t>> stack_;
  std::vector<const Node*> running_loops_;
};

// One that is an ancestor of what is computed anyway need not be stored, so the newest go first.
bool VisitPendingDerivatives(Walker& walker) {
  for (const WeakNode& entry : ThisThread().pending_derivatives | std::views::reverse) {
    const Edge node = entry.Lock();
    if (!node || node->evaluated || node->claimed || walker.HasVisited(node.get())) continue;
    if (!walker.Visit(node.get())) return false;
    walker.Keep(node);
  }
  return true;
}

// A gradient's own collectives come after those in its history, and before any that are pending.
bool WalkInTurn(Walker& walker, std::span<Node* const> collectives, Node* gradient) {
  for (Node* node : collectives) {
    const bool gradient_is_due =
        gradient != nullptr && !node->evaluated && walker.met().past_collective;
    if ((gradient_is_due && !walker.Walk(gradient)) || !walker.Walk(node)) return false;
  }
  return true;
}

struct TimedId {
  uint32_t time;
  Id id;
};

// Inputs and fills are left out, and so come just before their first users.
std::vector<TimedId> ByTime(const Capture& capture) {
  const Program& program = capture.program;
  std::vector<uint32_t> times(program.size());  // Numbers of calls wrap.
  std::vector<TimedId> ids;
  for (Id id = 0; id < program.size(); ++id) {
    if (program.OperandsOf(id).empty()) continue;
    times[id] = capture.nodes[id].node->origin.number - call_count - 1;
    // A transform's call starts before those in its body.
    for (const Id operand : program.OperandsOf(id)) times[id] = std::max(times[id], times[operand]);
    ids.push_back({times[id], id});
  }
  std::ranges::stable_sort(ids, {}, &TimedId::time);
  return ids;
}

// A walk from the roots finishes one before it starts the next, and so may keep a value from each
// iteration of a loop. The order of the calls is that of eager evaluation, and needs no more
// memory.
std::vector<Node*> InOrderOfCalls(const Capture& capture) {
  std::vector<Node*> nodes;
  for (const TimedId timed : ByTime(capture)) nodes.push_back(capture.nodes[timed.id].node);
  return nodes;
}

}  // namespace

void Capture::ClearData() {
  inputs.clear();
  checks.clear();
  sites.clear();
  speculation.aftermath.clear();
}

void Capture::Clear() {
  ClearData();
  program.Clear();
  retention.clear();
  nodes.clear();
  arguments.clear();
  extra_roots.clear();
  failed_inputs.clear();
  unfetched.clear();
  speculation.inputs.clear();
  speculation.failure = nullptr;
  speculation.aftermath.clear();
  gradient = kNone;
  plan = {};
}

std::vector<std::vector<Id>> CallsInOrder(const Capture& capture) {
  std::vector<std::vector<Id>> calls;
  for (std::optional<uint32_t> last; const auto [time, id] : ByTime(capture)) {
    if (std::exchange(last, time) != time) calls.emplace_back();
    calls.back().push_back(id);
  }
  return calls;
}

void CaptureBody(std::span<Node* const> outputs, IsInBody is_in_body, Capture& capture) {
  const auto walk = [&](std::span<Node* const> first) {
    Walker walker(capture, {}, is_in_body);
    for (Node* node : first) walker.Walk(node);
    for (Node* output : outputs) {
      walker.Visit(output);
      capture.program.outputs.push_back(output->index);
    }
  };
  walk({});
  if (!FitsInSlack(capture.program)) walk(InOrderOfCalls(capture));
}

Roots RootsOf(const FlushRequest& request, std::span<const Edge> taken_along) {
  Roots roots(request.targets.begin(), request.targets.end());
  roots.insert(roots.end(), request.transaction.begin(), request.transaction.end());
  for (const Edge& node : taken_along) {
    if (!node->evaluated) roots.push_back(node.get());
  }
  return roots;
}

bool IsAnothersWrite(const Node* node) {
  if (node->op != Op::kVersion || node->evaluated.load(std::memory_order_relaxed)) return false;
  if (node->detail == nullptr) return false;  // A write of a variable's grad.
  const ThreadGraphs* owner = std::get<VersionDetail>(*node->detail).owner;
  return owner != nullptr && owner != &ThisThread();
}

bool CaptureFlush(const FlushRequest& request, std::span<const Edge> taken_along, bool speculates,
                  Capture& capture) {
  Roots roots = RootsOf(request, taken_along);
  const size_t required = request.targets.size() + request.transaction.size();

  Reach reach;
  std::optional<Walker> walker;
  // Walking these first puts them in their turn, whatever this rank happens to read.
  std::vector<Node*> collectives;
  const auto are_out_of_turn = [&] {
    const std::vector<Node*>& met = walker->met().collectives;
    return !met.empty() && (collectives = CollectivesInTurn(met)) != met;
  };
  const auto walk = [&](std::span<Node* const> first) {
    if (walker && walker->CutTooEarly()) reach = walker->reach();
    walker.emplace(capture, reach);
    if (speculates) walker->Speculate();
    return WalkInTurn(*walker, collectives, request.gradient) &&
           std::ranges::all_of(first, [&](Node* node) { return walker->Walk(node); }) &&
           std::ranges::all_of(roots, [&](Node* root) { return walker->Visit(root); });
  };
  do {
    if (!walk({})) return false;
    if (request.take_along &&
        !(VisitPendingDerivatives(*walker) && walker->VisitOtherResultsOfLoops()))
      return false;
  } while (walker->CutTooEarly() || are_out_of_turn());
  bool is_in_call_order = false;
  if (!walker->met().past_collective && !FitsInSlack(capture.program)) {
    std::vector<Edge> extra_roots = std::move(capture.extra_roots);
    for (const Edge& node : extra_roots) roots.push_back(node.get());
    const std::vector<Node*> in_turn = walker->met().collectives;
    collectives.clear();
    walk(InOrderOfCalls(capture));
    is_in_call_order = true;
    // The calls of several threads have no common order.
    if ((collectives = in_turn) != walker->met().collectives) walk({});
    capture.extra_roots = std::move(extra_roots);
  }
  for (const Node* root : roots | std::views::take(required)) {
    capture.nodes[root->index].required = true;
  }

  const Walker::Met& met = walker->met();
  const DebugLevel debug = CurrentDebugLevel();
  const bool debugs = met.debug || debug != DebugLevel::kOff;
  const bool has_unknown = std::ranges::any_of(capture.program.types, HasUnknownSize);
  if (met.placeholder || has_unknown) FindAbstract(capture);
  if (met.released && !walker->reach().derivatives.empty()) FailDerivativesThatLostHistory(capture);
  if (met.clip || debugs) MarkResultsOfOps(capture, debug);
  // Debugging and segments follow single ops. A derivative's collectives take their order from the
  // instructions'.
  capture.program.options.batches =
      !debugs && !met.auto_checkpoint && !met.past_collective && !has_unknown;
  capture.follows_calls = met.clip || debugs || met.auto_checkpoint;
  capture.is_in_call_order = is_in_call_order;
  capture.communicates = !met.collectives.empty();
  if (met.auto_checkpoint) LetGradientsCheckpoint(capture);
  if (debugs || modes.profile != nullptr) NoteSites(capture);

  capture.retention.resize(capture.nodes.size());
  // It is missing if another thread that read a written variable has computed it already.
  if (const Node* gradient = request.gradient; gradient != nullptr &&
                                               gradient->index < capture.program.size() &&
                                               capture.nodes[gradient->index].node == gradient) {
    capture.nodes[gradient->index].outside -= kEdge;  // The caller's reference ends with the flush.
    capture.gradient = gradient->index;
    if (request.release_history) ChooseReleased(gradient->index, capture);
  }
  ChooseKept(capture);
  return true;
}

}  // namespace lull::graph
