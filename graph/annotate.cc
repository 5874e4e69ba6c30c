#include "graph/annotate.h"

#include <algorithm>
#include <array>
#include <exception>
#include <vector>

#include "graph/derivative.h"
#include "graph/history.h"
#include "graph/loop.h"
#include "graph/placeholder_sets.h"
#include "graph/variable.h"
#include "kernels/hash_map.h"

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

// Whether it is outside the body of the transform whose number is its argument.
bool EndsBody(Op op) { return op == Op::kVmap || op == Op::kLoop || IsLoopResult(op); }

}  // namespace

void FindAbstract(Capture& capture) {
  const Program& program = capture.program;
  // A placeholder's key is its argument, which is its transform's number.
  PlaceholderSets sets;
  HashMap<int64_t, const Node*> causes;
  const auto set_of = [&](int64_t key, const Node* cause) {
    causes.try_emplace(key, cause);
    return sets.Of(key);
  };
  std::vector<PlaceholderSets::Set> unbound(program.size());
  for (Id id = 0; id < program.size(); ++id) {
    Captured& captured = capture.nodes[id];
    const Node* node = captured.node;
    // A rule depends on no placeholder that its op does not, other than its own.
    if (program.instructions[id].input != kNone || node->op == Op::kRule) continue;
    PlaceholderSets::Set& set = unbound[id];
    const auto number = static_cast<int64_t>(node->argument);
    if (node->op == Op::kPlaceholder) set = set_of(number, node);
    for (const Id operand : program.OperandsOf(id)) set = sets.Union(set, unbound[operand]);
    if (EndsBody(node->op)) set = sets.Without(set, {&number, 1});
    if (set == PlaceholderSets::kEmpty && HasUnknownSize(node->type)) set = set_of(-1, node);
    if (set == PlaceholderSets::kEmpty) continue;
    const std::string problem = node->op == Op::kVersion || captured.required
                                    ? DescribeAbstract(causes[sets.KeysOf(set).back()])
                                    : "";
    if (node->op == Op::kVersion) {
      // The write is dropped, as that of any failed value is.
      const ScopeError error(ErrorMessage(node->origin, PathOf(node->origin.in.scope), problem));
      capture.failed_inputs.emplace_back(program.OperandsOf(id)[0],
                                         Counted<Failure>::Make(std::make_exception_ptr(error)));
      set = PlaceholderSets::kEmpty;
      continue;
    }
    if (captured.required) Fail<ScopeError>(problem);
    captured.abstract = true;
    captured.root = false;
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

void MarkResultsOfOps(Capture& capture, Watch watch) {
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
    const Watch level = std::max(watch, node->origin.in.watch);
    if (IsDerivative(node->op)) instruction.from.watch = level;
    const bool is_result = leaves_call[id] || captured.root || node->is_held();
    if (!is_result || !HasValue(node->op) || node->op == Op::kPlaceholder ||
        !kernels::IsFloat(node->type.dtype))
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
    instruction.from.watch = computes ? std::max(level, Watch::kBoundary) : Watch::kBoundary;
  }
}

void MarkGradientsThrifty(Capture& capture) {
  for (Instruction& instruction : capture.program.instructions) {
    instruction.from.thrifty = instruction.op == Op::kGradient;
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
