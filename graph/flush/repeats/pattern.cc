#include "graph/flush/repeats/pattern.h"

#include <algorithm>
#include <span>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "graph/base/settings.h"
#include "graph/flush/retention.h"
#include "graph/nodes/child_graphs.h"

namespace lull::graph {
namespace {

// Retention asks only whether a tensor holds it, or else anything outside the flush.
[[gnu::always_inline]] inline uint64_t StateOf(const Node* node, uint64_t outside, uint64_t step) {
  const uint64_t holders = (outside != 0 ? 1 : 0) + (outside >= kHandle ? 1 : 0);
  const CallModes& in = node->origin.in;
  const auto bit = [](bool flag, int place) { return uint64_t{flag} << place; };
  return holders | bit(node->evaluated.load(std::memory_order_relaxed), 2) | bit(node->tracked, 3) |
         bit(node->released, 4) | bit(node->claimed, 5) | bit(node->computed, 6) |
         bit(node->step == step, 7) | bit(in.auto_checkpoint, 8) | uint64_t(in.debug) << 9 |
         uint64_t(node->op) << 16 | uint64_t(static_cast<uint8_t>(node->device)) << 24 |
         uint64_t{node->inputs.size()} << 32;
}

uint64_t WordOf(const FlushRequest& request) {
  return (request.targets.size() + request.transaction.size()) << 4 |
         uint64_t{request.transaction.empty()} << 3 | uint64_t{request.gradient != nullptr} << 2 |
         uint64_t{request.release_history} << 1 | uint64_t{request.take_along};
}

bool IsSpecial(const Instruction& x) {
  return x.input != kNone || IsDerivative(x.op) || CanFail(x.op) ||
         RulesOf(x.op).attribute.is_wide || x.op == Op::kVersion || x.op == Op::kCheckpoint ||
         x.op == Op::kLoop;
}

// Whether the flush would have to take it along, though the graph does not lead to it.
bool IsLeftOut(const WeakNode& entry, uint64_t walk, bool only_if_held) {
  const Edge node = entry.Lock();
  return node && node->walk != walk && !node->evaluated && !node->claimed &&
         (!only_if_held || node->is_held());
}

class Matcher {
 public:
  Matcher(const Pattern& pattern, Capture& capture)
      : pattern_(pattern),
        capture_(capture),
        program_(capture.program),
        nodes_(capture.nodes.data()) {}

  bool Run(const FlushRequest& request, const Roots& roots) {
    for (size_t i = 0; i < roots.size(); ++i) {
      if (!Meet(pattern_.roots[i], roots[i])) return false;
    }
    const auto is_left_out = [&](const WeakNode& entry) { return IsLeftOut(entry, walk_, false); };
    return MatchNodes() &&
           (request.gradient == nullptr || nodes_[capture_.gradient].node == request.gradient) &&
           std::ranges::all_of(
               pattern_.specials,
               [&](auto special) { return MatchSpecial(special, request.take_along); }) &&
           MatchOverwritable() &&
           !(request.take_along &&
             std::ranges::any_of(ThisThread().pending_derivatives, is_left_out));
  }

 private:
  // No two instructions may have one node, nor one instruction two.
  [[gnu::always_inline]] bool Meet(Id id, Node* node) {
    if (id >= 0) return nodes_[id].node == node;
    nodes_[~id].node = node;
    return std::exchange(node->walk, walk_) != walk_;
  }

  bool MatchNodes() {
    const uint64_t step = ThisThread().step;
    const uint32_t now = call_count;
    const bool has_ages = capture_.is_in_call_order;
    uint64_t* const arguments = capture_.arguments.data();
    for (Id id = program_.size() - 1; id >= 0; --id) {
      const Node* const node = nodes_[id].node;
      const Pattern::Expected& expected = pattern_.nodes[id];
      const Instruction& instruction = program_.instructions[id];
      const uint64_t outside =
          node->references.load(std::memory_order_acquire) - expected.edges * kEdge;
      if (StateOf(node, outside, step) != expected.state) return false;
      if (node->attribute != expected.attribute) return false;
      if (node->depth != expected.depth || node->type != program_.types[instruction.type])
        return false;
      if (instruction.argument != kNone && instruction.op != Op::kCheckpoint)
        arguments[instruction.argument] = node->argument;
      if (instruction.operand_count == 0) continue;
      if (has_ages && now - node->origin.number != expected.age) return false;
      const Id* const operands = &pattern_.operands[instruction.first_operand];
      Node* const* const inputs = node->inputs.data();
      for (int32_t i = 0; i < instruction.operand_count; ++i) {
        if (!Meet(operands[i], inputs[i])) return false;
      }
    }
    return true;
  }

  bool MatchSpecial(Pattern::Special special, bool takes_along) {
    const Node* const node = nodes_[special.id].node;
    const Instruction& instruction = program_.instructions[special.id];
    if (instruction.input != kNone) {
      if (node->failure) return false;
      capture_.inputs.push_back(node->value);
    }
    if (instruction.op == Op::kVersion) return !IsAnothersWrite(node);
    if (IsDerivative(instruction.op)) return FloorOf(node) == special.floor;
    if (instruction.op == Op::kCheckpoint) {
      const auto& [body, arguments] = std::get<BodyDetail>(*node->detail);
      if (*body != *program_.bodies[program_.Attr<Number>(special.id).value]) return false;
      std::ranges::copy(arguments, capture_.arguments.begin() + instruction.argument);
    } else if (instruction.op == Op::kLoop) {
      return !takes_along || std::ranges::none_of(*std::get<LoopDetail>(*node->detail).results,
                                                  [&](const WeakNode& result) {
                                                    return IsLeftOut(result, walk_, true);
                                                  });
    } else if (CanFail(instruction.op)) {
      capture_.checks.push_back(
          {special.id, node->origin, static_cast<int64_t>(node->argument), node->detail});
    } else if (RulesOf(instruction.op).attribute.is_wide) {
      return std::get<WideAttribute>(*node->detail) == program_.WideAttributeOf(instruction);
    }
    return true;
  }

  // After all the inputs are there, since two may share a buffer.
  bool MatchOverwritable() const {
    return std::ranges::all_of(pattern_.specials, [&](Pattern::Special special) {
      const int32_t input = program_.instructions[special.id].input;
      return input == kNone || capture_.retention[special.id].survives ||
             IsOursAlone(capture_.inputs[input]) == (program_.overwritable[input] != 0);
    });
  }

  const Pattern& pattern_;
  Capture& capture_;
  const Program& program_;
  Captured* const nodes_;
  const uint64_t walk_ = NewWalk();
};

}  // namespace

bool HasPattern(const Capture& capture) {
  return !capture.communicates && !capture.follows_calls && capture.failed_inputs.empty() &&
         capture.extra_roots.empty() && capture.speculation.inputs.empty() &&
         !capture.program.outputs.empty();
}

Pattern PatternOf(const FlushRequest& request, const Roots& roots, const Capture& capture) {
  const Program& program = capture.program;
  Pattern pattern{.nodes = std::vector<Pattern::Expected>(program.size()),
                  .operands = program.operands,
                  .request = WordOf(request),
                  .config_version = ConfigVersion()};
  std::vector<bool> is_met(program.size());
  const auto meet = [&](Id id) {
    if (is_met[id]) return id;
    is_met[id] = true;
    return ~id;
  };
  for (const Node* root : roots) pattern.roots.push_back(meet(root->index));
  for (Id id = program.size() - 1; id >= 0; --id) {
    const Instruction& instruction = program.instructions[id];
    for (Id& operand : std::span(pattern.operands)
                           .subspan(instruction.first_operand, instruction.operand_count)) {
      ++pattern.nodes[operand].edges;
      operand = meet(operand);
    }
  }
  if (capture.gradient != kNone) ++pattern.nodes[capture.gradient].edges;  // The caller's.
  const uint64_t step = ThisThread().step;
  for (Id id = 0; id < program.size(); ++id) {
    const Node* const node = capture.nodes[id].node;
    Pattern::Expected& expected = pattern.nodes[id];
    expected = {StateOf(node, capture.nodes[id].outside, step), node->attribute, node->depth,
                expected.edges, call_count - node->origin.number};
    const Instruction& instruction = program.instructions[id];
    if (IsSpecial(instruction))
      pattern.specials.push_back({id, IsDerivative(instruction.op) ? FloorOf(node) : 0});
  }
  return pattern;
}

bool Match(const Pattern& pattern, const FlushRequest& request, const Roots& roots,
           Capture& capture) {
  absl::Cleanup unless_matched = [&] { capture.ClearData(); };
  if (pattern.request != WordOf(request) || pattern.roots.size() != roots.size() ||
      pattern.config_version != ConfigVersion() || !Matcher(pattern, capture).Run(request, roots))
    return false;
  std::move(unless_matched).Cancel();
  return true;
}

}  // namespace lull::graph
