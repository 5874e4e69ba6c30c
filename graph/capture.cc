#include "graph/capture.h"

#include <algorithm>
#include <limits>
#include <ranges>

#include "graph/recorder.h"

namespace lull::graph {
namespace {

bool TakesArgument(Op op) {
  return op == Op::kFill || op == Op::kSlice || op == Op::kEmbed || op == Op::kRandom;
}

int64_t FloorOf(const Node* gradient) { return std::get<GradientDetail>(*gradient->detail).floor; }

// Appends nodes in post-order, without recursion.
class Walker {
 public:
  enum class Outcome : uint8_t { kDone, kClaimed, kNeedsLowerFloor };

  Walker(Capture& capture, int64_t& floor) : capture_(capture), floor_(floor) { capture.Clear(); }

  Outcome Visit(Node* root) {
    if (root->walk != walk_) stack_.push_back({root, 0});
    while (!stack_.empty()) {
      auto& [node, next] = stack_.back();
      const bool expands = Expands(node);
      if (next == 0) {
        if (node->claimed) return Outcome::kClaimed;
        if (node->op == Op::kGradient && FloorOf(node) < floor_) {
          floor_ = FloorOf(node);
          return Outcome::kNeedsLowerFloor;
        }
      }
      const size_t count = expands ? node->inputs.size() : 0;
      while (next < count && node->inputs[next]->walk == walk_) ++next;
      if (next < count) {
        stack_.push_back({node->inputs[next++], 0});
      } else {
        Append(node, expands);
        stack_.pop_back();
      }
    }
    capture_.nodes[root->index].root = true;
    return Outcome::kDone;
  }

 private:
  // A stored value is a leaf, unless a gradient needs its history.
  bool Expands(const Node* node) const {
    return !node->evaluated.load(std::memory_order_relaxed) ||
           (node->depth > floor_ && !node->released);
  }

  void Append(Node* node, bool expands) {
    Program& program = capture_.program;
    const Id id = program.size();
    node->walk = walk_;
    node->index = id;
    const OpKind kind = RulesOf(node->op).kind;
    capture_.nodes.push_back({
        .node = node,
        .outside = node->references.load(std::memory_order_acquire),
        .has_history = node->has_history(),
        .in_this_step = node->step == step_,
        .worth_keeping = node->depth == 0 || node->op == Op::kMatmul || node->op == Op::kResult ||
                         kind == OpKind::kReduction,
        .may_wait = node->step == step_ && !node->deferred,
        .light = kind == OpKind::kElementwise || kind == OpKind::kView || node->op == Op::kFill ||
                 node->op == Op::kIdentity,
    });

    Instruction instruction{.op = expands ? node->op : Op::kInput, .tracked = node->tracked};
    operands_.clear();
    if (expands) {
      // A check's attribute tells the flush which one failed, and keeps checks from being merged.
      instruction.attribute = node->op == Op::kCheck ? id : node->attribute;
      if (node->op == Op::kCheck) capture_.checks.push_back({id, node->origin, node->detail});
      if (TakesArgument(node->op)) {
        instruction.argument = program.argument_count++;
        capture_.arguments.push_back(node->argument);
      }
      for (const Node* input : node->inputs) {
        operands_.push_back(input->index);
        capture_.nodes[input->index].outside -= kEdge;
      }
    }
    if (node->evaluated.load(std::memory_order_relaxed)) {
      instruction.input = static_cast<int32_t>(capture_.inputs.size());
      capture_.inputs.push_back(node->value);
      if (node->failure && !(node->value && node->failure->thrown)) {
        capture_.failed_inputs.emplace_back(id, node->failure);
      }
    }
    program.Append(instruction, node->type, operands_);
  }

  Capture& capture_;
  int64_t& floor_;
  const uint64_t walk_ = NewWalk();
  const uint64_t step_ = CurrentStep();
  std::vector<std::pair<Node*, size_t>> stack_;
  std::vector<Id> operands_;
};

// Marks the ops of this step that lie between the gradient's targets and its y.
void ChooseReleased(Id gradient, Capture& capture) {
  const Program& program = capture.program;
  const std::span<const Id> operands = program.OperandsOf(gradient);
  const auto has_history = [&](Id id) { return capture.nodes[id].has_history; };
  std::vector<uint8_t> leads_to_target(gradient);
  for (const Id target : operands.subspan(2)) leads_to_target[target] = 1;
  for (Id id = 0; id < gradient; ++id) {
    if (!has_history(id)) continue;
    for (const Id operand : program.OperandsOf(id)) leads_to_target[id] |= leads_to_target[operand];
  }
  std::vector<uint8_t> feeds_y(gradient);
  feeds_y[operands[0]] = 1;
  for (Id id = operands[0]; id >= 0; --id) {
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
    captured.alive |= captured.outside != 0;
    if (!captured.alive) continue;
    // A gradient has no value of its own, and a fill that only nodes use costs nothing to repeat.
    const Op op = program.instructions[id].op;
    captured.wanted = op == Op::kFill
                          ? captured.outside >= kHandle
                          : op != Op::kGradient && (captured.outside != 0 || captured.worth_keeping);
    if (!captured.has_history) continue;
    for (const Id operand : program.OperandsOf(id)) capture.nodes[operand].alive = true;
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
    if (captured.stored) program.outputs.push_back(id);
  }
}

// An input may be overwritten if its node dies with the flush, and nothing shares its buffer.
void ChooseOverwritable(Capture& capture) {
  Program& program = capture.program;
  program.overwritable.resize(capture.inputs.size());
  for (Id id = program.size() - 1; id >= 0; --id) {
    const Captured& captured = capture.nodes[id];
    const int32_t input = program.instructions[id].input;
    if (input != kNone) {
      constexpr int64_t kNodeAndCapture = 2;
      const kernels::Buffer& buffer = capture.inputs[input];
      program.overwritable[input] = !captured.alive && buffer && buffer.references() == kNodeAndCapture;
    }
    const bool stays_pending = input == kNone && !captured.stored;
    if (captured.alive && (stays_pending || captured.has_history)) {
      for (const Id operand : program.OperandsOf(id)) capture.nodes[operand].alive = true;
    }
  }
}

}  // namespace

void Capture::Clear() {
  program.instructions.clear();
  program.operands.clear();
  program.types.clear();
  program.outputs.clear();
  program.overwritable.clear();
  program.argument_count = 0;
  nodes.clear();
  inputs.clear();
  arguments.clear();
  checks.clear();
  failed_inputs.clear();
}

bool CaptureFlush(const FlushRequest& request, std::span<const Edge> taken_along, Capture& capture) {
  std::vector<Node*> roots(request.targets.begin(), request.targets.end());
  roots.insert(roots.end(), request.transaction.begin(), request.transaction.end());
  const size_t required = roots.size();
  for (const Edge& node : taken_along) {
    if (!node->evaluated) roots.push_back(node.get());
  }

  int64_t floor =
      request.gradient != nullptr ? FloorOf(request.gradient) : std::numeric_limits<int64_t>::max();
  for (auto outcome = Walker::Outcome::kNeedsLowerFloor; outcome != Walker::Outcome::kDone;) {
    if (outcome == Walker::Outcome::kClaimed) return false;
    Walker walker(capture, floor);
    outcome = Walker::Outcome::kDone;
    for (size_t i = 0; i < roots.size() && outcome == Walker::Outcome::kDone; ++i) {
      outcome = walker.Visit(roots[i]);
    }
  }
  for (const Node* root : roots | std::views::take(required)) {
    capture.nodes[root->index].required = true;
  }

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
