#include "graph/flush/annotate.h"

#include <algorithm>
#include <array>
#include <exception>
#include <vector>

#include "graph/nodes/history.h"
#include "graph/nodes/variable.h"
#include "graph/program/derivative.h"
#include "graph/program/free_placeholders.h"
#include "graph/program/loop.h"

namespace lull::graph {
namespace {

std::string DescribeAbstract(const Node* placeholder) {
  if (placeholder->op != Op::kPlaceholder)
    return "the tensor has no value, since its size is known only inside a Subgraph";
  constexpr std::array kRoles = {"a value inside ", "an element of ", "an element of ",
                                 "the cotangent of the rule for ", "an input of "};
  return Text("the tensor has no value, since it depends on ",
              kRoles.at(static_cast<size_t>(placeholder->attribute.As<Role>())),
              Describe(placeholder->origin),
              ". Return it from that function, or log it with debug");
}

}  // namespace

void FindAbstract(Capture& capture) {
  const Program& program = capture.program;
  FreePlaceholders free;
  const auto problem_of = [&](Id id) {
    return DescribeAbstract(capture.nodes[free.Of(program, id).back()].node);
  };
  for (Id id = program.size() - 1; id >= 0; --id) {
    if (free.SetOf(program, id) == PlaceholderSets::kEmpty) continue;
    Captured& captured = capture.nodes[id];
    if (captured.required) Fail<ScopeError>(problem_of(id));
    captured.abstract = true;
    captured.root = false;
  }
  // A write of such a value is dropped, as that of any failed value is.
  for (Id id = 0; id < program.size(); ++id) {
    const Instruction& instruction = program.instructions[id];
    if (instruction.op != Op::kVersion || instruction.input != kNone) continue;
    const Id value = program.OperandsOf(id)[0];
    if (!capture.nodes[value].abstract) continue;
    const Origin& origin = capture.nodes[id].node->origin;
    const ScopeError error(ErrorMessage(origin, PathOf(origin.in.scope), problem_of(value)));
    capture.failed_inputs.emplace_back(value,
                                       Counted<Failure>::Make(std::make_exception_ptr(error)));
  }
}

void FailDerivativesThatLostHistory(Capture& capture) {
  const Program& program = capture.program;
  std::vector<const Node*> lost(program.size());  // The deepest in its history.
  const auto deeper = [](const Node* a, const Node* b) {
    return a == nullptr || (b != nullptr && b->depth > a->depth) ? b : a;
  };
  for (Id id = 0; id < program.size(); ++id) {
    const Node* node = capture.nodes[id].node;
    if (node->released && node->evaluated) lost[id] = node;
    if (node->depth > 0) {
      for (const Id operand : program.OperandsOf(id)) lost[id] = deeper(lost[id], lost[operand]);
    }
    if (!IsDerivative(node->op)) continue;
    const Node* needed = nullptr;
    for (const Id y : DerivativeOperands(node->op, node->attribute, program.OperandsOf(id)).ys) {
      needed = deeper(needed, lost[y]);
    }
    if (needed == nullptr || needed->depth <= FloorOf(node)) continue;
    const GradientError error(
        ErrorMessage(node->origin, PathOf(node->origin.in.scope), DescribeReleased(needed)));
    capture.failed_inputs.emplace_back(id, Counted<Failure>::Make(std::make_exception_ptr(error)));
  }
}

void MarkResultsOfOps(Capture& capture, DebugLevel debug) {
  Program& program = capture.program;
  std::vector<bool> leaves_call(program.size());
  for (Id id = program.size() - 1; id >= 0; --id) {
    const Captured& captured = capture.nodes[id];
    const Node* node = captured.node;
    for (const Id operand : program.OperandsOf(id)) {
      // It is a write's value that must fail, so that the variable falls back on its last one.
      if (node->op == Op::kVersion ||
          !capture.nodes[operand].node->origin.IsSameCall(node->origin)) {
        leaves_call[operand] = true;
      }
    }
    Instruction& instruction = program.instructions[id];
    const DebugLevel level = std::max(debug, node->origin.in.debug);
    if (IsDerivative(node->op)) instruction.from.debug = level;
    const bool is_result = leaves_call[id] || captured.root || node->is_held();
    if (!is_result || !HasValue(node->op) || node->op == Op::kPlaceholder ||
        !kernels::IsDifferentiable(node->type.dtype))
      continue;
    // What was computed earlier, or only passed on, is not this op's doing.
    const auto is_own_work = [&](Id x) {
      return !leaves_call[x] && program.instructions[x].input == kNone;
    };
    const bool hands_on = node->op == Op::kResult || IsLoopResult(node->op);
    const bool computes = instruction.input == kNone &&
                          (hands_on ? node->inputs[0]->op == Op::kCheckpoint
                                    : RulesOf(node->op).kind > OpKind::kView ||
                                          std::ranges::any_of(program.OperandsOf(id), is_own_work));
    instruction.from.debug =
        computes ? std::max(level, DebugLevel::kBoundary) : DebugLevel::kBoundary;
  }
}

void LetGradientsCheckpoint(Capture& capture) {
  for (Instruction& instruction : capture.program.instructions) {
    instruction.from.auto_checkpoint = instruction.op == Op::kGradient;
  }
}

void NoteSites(Capture& capture) {
  capture.sites.reserve(capture.nodes.size());
  for (const Captured& captured : capture.nodes) {
    const Node* node = captured.node;
    capture.sites.push_back({node->origin, VariableState::NameOf(node)});
  }
}

}  // namespace lull::graph
