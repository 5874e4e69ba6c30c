#include "graph/capture.h"

#include <algorithm>
#include <limits>
#include <optional>
#include <ranges>
#include <utility>

#include "graph/annotate.h"
#include "graph/child_graphs.h"
#include "graph/derivative.h"
#include "graph/loop.h"
#include "graph/modes.h"
#include "graph/settings.h"

namespace lull::graph {
namespace {

// Appends nodes in post-order, without recursion.
class Walker {
 public:
  // What it has met, so that a plain flush pays for none of it.
  struct Met {
    bool placeholder = false, loop = false, released = false, clip = false, watch = false,
         thrift = false;
  };

  // With a trace, it walks that body alone.
  Walker(Capture& capture, int64_t& floor, uint64_t trace = 0,
         std::span<Node* const> body_outputs = {})
      : capture_(capture), floor_(floor), trace_(trace), body_outputs_(body_outputs) {
    capture.Clear();
  }

  void TakePromises() { takes_promises_ = true; }

  void Keep(Edge root) { capture_.owed.push_back(std::move(root)); }
  const Met& met() const { return met_; }
  bool HasVisited(const Node* node) const { return node->walk == walk_; }
  // Whether a derivative lowered the floor after history that it needs had been left out.
  bool CutTooEarly() const { return deepest_cut_ > floor_; }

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
    if (root->walk != walk_) stack_.push_back({root, 0});
    while (!stack_.empty()) {
      auto& [node, next] = stack_.back();
      const bool expands = Expands(node);
      if (next == 0 && trace_ == 0) {
        if ((node->claimed && !IsPromised(node)) || IsAnothersWrite(node)) return false;
        if (IsDerivative(node->op)) floor_ = std::min(floor_, FloorOf(node));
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
    capture_.nodes[root->index].root = true;
    return true;
  }

 private:
  bool IsPromised(const Node* node) const {
    return takes_promises_ && node->claimed && node->op == Op::kVersion && node->value;
  }

  static bool IsAnothersWrite(const Node* node) {
    if (node->op != Op::kVersion || node->evaluated.load(std::memory_order_relaxed)) return false;
    const ThreadGraphs* owner = std::get<VersionDetail>(*node->detail).owner;
    return owner != nullptr && owner != &ThisThread();
  }

  // A stored value is a leaf, unless a gradient needs its history.
  bool Expands(const Node* node) const {
    if (trace_ != 0) return BelongsToBody(node);
    if (IsPromised(node)) return false;
    return !node->evaluated.load(std::memory_order_relaxed) ||
           (node->depth > floor_ && !node->released);
  }

  // What has an identity of its own stays outside: state, an error's site, a rule, and whatever
  // could be a gradient's target. So does all that a transform records, under its own trace.
  bool BelongsToBody(const Node* node) const {
    return node->trace == trace_ && !node->evaluated && !node->claimed && !node->released &&
           node->step == step_ && (node->detail == nullptr || node->op == Op::kCheckpoint) &&
           node->op != Op::kPlaceholder && node->op != Op::kInput &&
           node->origin.in.watch == Watch::kOff && node->tracked == (node->depth > 0) &&
           (!node->is_held() || std::ranges::count(body_outputs_, node) > 0);
  }

  void Append(Node* node, bool expands) {
    Program& program = capture_.program;
    const Id id = program.size();
    node->walk = walk_;
    node->index = id;
    const OpRules& rules = RulesOf(node->op);
    const OpKind kind = rules.kind;
    // Of what has no history, only masks are cheap enough to compute again.
    const bool thrifty = (node->origin.in.thrifty || surroundings.thrifty) &&
                         (node->depth > 0 || node->type.dtype == boolean);
    met_.thrift |= thrifty;
    // Both are filled where they lie, since a copy would stall on their narrow fields.
    Captured& captured = capture_.nodes.emplace_back(node);
    captured.outside = node->references.load(std::memory_order_acquire);
    captured.has_history = node->has_history();
    captured.in_this_step = node->step == step_;
    captured.worth_keeping = (node->depth == 0 || rules.worth_keeping) && !thrifty;
    captured.may_wait = node->step == step_ && !node->deferred;
    captured.light = kind == OpKind::kElementwise || kind == OpKind::kView ||
                     node->op == Op::kFill || node->op == Op::kIdentity;

    Instruction& instruction = program.instructions.emplace_back(expands ? node->op : Op::kInput);
    instruction.tracked = node->tracked;
    instruction.has_history = expands && node->depth > 0;
    instruction.type = program.NumberOf(node->type);
    instruction.first_operand = static_cast<int32_t>(program.operands.size());
    instruction.from.source = trace_ == 0 ? id : kNone;
    instruction.from.device = node->device;
    if (expands) {
      // A check's attribute tells the flush which one failed, and keeps checks from being merged.
      instruction.attribute = CanFail(node->op) ? PackSource(node->device, id) : node->attribute;
      met_.placeholder |= node->op == Op::kPlaceholder;
      met_.loop |= node->op == Op::kLoop;
      if (IsLoopResult(node->op) && !node->evaluated) running_loops_.push_back(node->inputs[0]);
      met_.clip |= node->op == Op::kGradient && Clips(node->attribute);
      met_.watch |= node->origin.in.watch != Watch::kOff;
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
    } else if (node->depth > 0) {
      met_.released |= node->released;
      if (!node->released) deepest_cut_ = std::max(deepest_cut_, node->depth);
    }
    if (expands && node->op == Op::kCast && node->depth > 0 && !thrifty) KeepRounded(node);
    if (trace_ != 0 && !expands) {
      instruction.input = input_count_++;
    } else if (node->evaluated.load(std::memory_order_relaxed)) {
      instruction.input = static_cast<int32_t>(capture_.inputs.size());
      capture_.inputs.push_back(node->value);
      if (node->failure && !(node->value && node->failure->thrown())) {
        capture_.failed_inputs.emplace_back(id, node->failure);
      }
    } else if (IsPromised(node)) {
      instruction.input = static_cast<int32_t>(capture_.inputs.size());
      capture_.inputs.push_back(node->value);
      capture_.promised_inputs.push_back(id);
      capture_.nodes[id].promised = true;
      capture_.nodes[id].outside -= kEdge;  // The open flush's own.
    } else if (node->op == Op::kInput) {
      instruction.input = static_cast<int32_t>(capture_.inputs.size());
      capture_.inputs.emplace_back();
      capture_.unfetched.push_back(id);
    }
  }

  // A product of 16-bit floats is recorded in f32, perhaps with a bias, and then rounded. History
  // keeps the rounded value in its place, which is half the size, and all that a GPU computes.
  void KeepRounded(const Node* cast) {
    if (kernels::SizeOf(cast->type.dtype) != 2) return;
    constexpr int kMaxSteps = 4;
    const Node* at = cast->inputs[0];
    for (int step = 0; step < kMaxSteps && at->references == kEdge && Expands(at); ++step) {
      const OpRules& rules = RulesOf(at->op);
      if (rules.kind == OpKind::kKernel && rules.worth_keeping) {
        capture_.nodes[at->index].worth_keeping = false;
        capture_.nodes[cast->index].worth_keeping = true;
      }
      if (rules.kind != OpKind::kView && at->op != Op::kAdd) return;
      at = at->inputs[0];
    }
  }

  void AddBody(const BodyDetail& detail, Instruction& owner) {
    Program& program = capture_.program;
    owner.attribute = std::ssize(program.bodies);
    owner.argument =
        std::exchange(program.argument_count, program.argument_count + detail.body->argument_count);
    program.bodies.push_back(detail.body);
    capture_.arguments.insert(capture_.arguments.end(), detail.arguments.begin(),
                              detail.arguments.end());
  }

  Capture& capture_;
  int64_t& floor_;
  const uint64_t trace_;
  const std::span<Node* const> body_outputs_;
  bool takes_promises_ = false;
  int32_t input_count_ = 0;
  int64_t deepest_cut_ = 0;
  Met met_;
  const uint64_t walk_ = NewWalk();
  const uint64_t step_ = ThisThread().step;
  std::vector<std::pair<Node*, size_t>> stack_;
  std::vector<const Node*> running_loops_;
};

// One that is an ancestor of what is computed anyway need not be stored, so the newest go first.
bool VisitOwed(Walker& walker) {
  for (const WeakNode& entry : ThisThread().owed | std::views::reverse) {
    const Edge node = entry.Lock();
    if (!node || node->evaluated || node->claimed || walker.HasVisited(node.get())) continue;
    if (!walker.Visit(node.get())) return false;
    walker.Keep(node);
  }
  return true;
}

// Marks the ops of this step that lie between the gradient's targets and its y.
void ChooseReleased(Id gradient, Capture& capture) {
  const Program& program = capture.program;
  const DerivativeOperands operands(Op::kGradient, program.instructions[gradient].attribute,
                                    program.OperandsOf(gradient));
  const auto has_history = [&](Id id) { return capture.nodes[id].has_history; };
  std::vector<uint8_t> leads_to_target(gradient);
  for (const Id target : operands.targets) leads_to_target[target] = 1;
  for (Id id = 0; id < gradient; ++id) {
    if (!has_history(id)) continue;
    for (const Id operand : program.OperandsOf(id)) leads_to_target[id] |= leads_to_target[operand];
  }
  std::vector<uint8_t> feeds_y(gradient);
  for (const Id y : operands.ys) feeds_y[y] = 1;
  for (Id id = gradient - 1; id >= 0; --id) {
    if (feeds_y[id] == 0 || leads_to_target[id] == 0 || !has_history(id)) continue;
    Captured& captured = capture.nodes[id];
    captured.released = captured.in_this_step;
    captured.has_history = !captured.released;
    for (const Id operand : program.OperandsOf(id)) feeds_y[operand] = 1;
  }
}

// Marks what can be reached from outside the flush, directly or as history.
void ChooseWanted(Capture& capture) {
  const Program& program = capture.program;
  for (Id id = program.size() - 1; id >= 0; --id) {
    Captured& captured = capture.nodes[id];
    captured.reachable |= captured.outside != 0;
    if (!captured.reachable) continue;
    // A fill that only nodes use costs nothing to repeat, and a sparse tensor has its parts.
    const Op op = program.instructions[id].op;
    captured.wanted = !captured.abstract &&
                      (op == Op::kFill ? captured.outside >= kHandle
                                       : HasValue(op) && op != Op::kSparse &&
                                             (captured.outside != 0 || captured.worth_keeping));
    if (!captured.has_history) continue;
    for (const Id operand : program.OperandsOf(id)) capture.nodes[operand].reachable = true;
  }
}

// Stores what is wanted, except that naming an intermediate of this step should cost nothing.
void ChooseStored(Capture& capture) {
  Program& program = capture.program;
  for (Id id = 0; id < program.size(); ++id) {
    Captured& captured = capture.nodes[id];
    if (program.instructions[id].input != kNone) {
      captured.cheap = true;
      continue;
    }
    bool waits = captured.light && !captured.root && (captured.may_wait || !captured.wanted);
    for (const Id operand : program.OperandsOf(id)) waits &= capture.nodes[operand].cheap;
    captured.stored = captured.root || (captured.wanted && !waits);
    captured.cheap = waits || captured.stored;
    if (!captured.stored) continue;
    program.outputs.push_back(id);
    program.output_devices.push_back(captured.node->device);
  }
}

// An input may be overwritten if its node dies with the flush, and its buffer is ours alone.
void ChooseOverwritable(Capture& capture) {
  Program& program = capture.program;
  program.overwritable.resize(capture.inputs.size());
  for (Id id = program.size() - 1; id >= 0; --id) {
    Captured& captured = capture.nodes[id];
    captured.survives |= captured.reachable;
    const int32_t input = program.instructions[id].input;
    if (input != kNone) {
      constexpr int64_t kNodeAndCapture = 2;
      const kernels::Buffer& buffer = capture.inputs[input];
      program.overwritable[input] = !captured.survives && buffer && !buffer.borrowed() &&
                                    (captured.promised || buffer.references() == kNodeAndCapture);
    }
    const bool stays_pending = input == kNone && !captured.stored;
    if (captured.survives && (stays_pending || captured.has_history)) {
      for (const Id operand : program.OperandsOf(id)) capture.nodes[operand].survives = true;
    }
  }
}

}  // namespace

void Capture::Clear() {
  program.instructions.clear();
  program.operands.clear();
  program.types.clear();
  program.outputs.clear();
  program.output_devices.clear();
  program.bodies.clear();
  program.overwritable.clear();
  program.argument_count = 0;
  program.batches = false;
  program.recent_types = {};
  nodes.clear();
  inputs.clear();
  arguments.clear();
  checks.clear();
  sites.clear();
  owed.clear();
  failed_inputs.clear();
  unfetched.clear();
  promised_inputs.clear();
  broken_promise = nullptr;
}

void CaptureBody(std::span<Node* const> outputs, uint64_t trace, Capture& capture) {
  int64_t floor = 0;
  Walker walker(capture, floor, trace, outputs);
  for (Node* output : outputs) {
    walker.Visit(output);
    capture.program.outputs.push_back(output->index);
  }
}

bool CaptureFlush(const FlushRequest& request, std::span<const Edge> taken_along,
                  bool takes_promises, Capture& capture) {
  std::vector<Node*> roots(request.targets.begin(), request.targets.end());
  roots.insert(roots.end(), request.transaction.begin(), request.transaction.end());
  const size_t required = roots.size();
  for (const Edge& node : taken_along) {
    if (!node->evaluated) roots.push_back(node.get());
  }

  int64_t floor =
      request.gradient != nullptr ? FloorOf(request.gradient) : std::numeric_limits<int64_t>::max();
  std::optional<Walker> walker;
  do {
    walker.emplace(capture, floor);
    if (takes_promises) walker->TakePromises();
    if (!std::ranges::all_of(roots, [&](Node* root) { return walker->Visit(root); })) return false;
    if (request.take_along && !(VisitOwed(*walker) && walker->VisitOtherResultsOfLoops()))
      return false;
  } while (walker->CutTooEarly());
  for (const Node* root : roots | std::views::take(required)) {
    capture.nodes[root->index].required = true;
  }

  const Walker::Met& met = walker->met();
  const Watch watch = CurrentWatch();
  const bool watches = met.watch || watch != Watch::kOff;
  if (met.placeholder || std::ranges::any_of(capture.program.types, HasUnknownSize))
    FindAbstract(capture);
  if (met.released && floor != std::numeric_limits<int64_t>::max())
    FailDerivativesThatLostHistory(capture);
  if (met.clip || watches) MarkResultsOfOps(capture, watch);
  // Marks and segments follow single ops, and a loop's pieces number their arguments afresh.
  capture.program.batches = !met.clip && !watches && !met.thrift && !met.loop;
  if (met.thrift) MarkGradientsThrifty(capture);
  if (watches || modes.profile != nullptr) NoteSites(capture);

  // It is missing if another thread that read a written variable has computed it already.
  if (const Node* gradient = request.gradient; gradient != nullptr &&
                                               gradient->index < capture.program.size() &&
                                               capture.nodes[gradient->index].node == gradient) {
    capture.nodes[gradient->index].outside -= kEdge;  // The caller's reference ends with the flush.
    if (request.release_history) ChooseReleased(gradient->index, capture);
  }
  ChooseWanted(capture);
  ChooseStored(capture);
  ChooseOverwritable(capture);
  return true;
}

}  // namespace lull::graph
