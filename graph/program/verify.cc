#include "graph/program/verify.h"

#include <algorithm>
#include <vector>

#include "graph/program/loop.h"
#include "graph/program/print.h"
#include "graph/program/value.h"

namespace lull::graph {
namespace {

bool IsAllowed(const Instruction& instruction, Phase phase) {
  const Op op = instruction.op;
  const OpRules& rules = RulesOf(op);
  if (phase == Phase::kCaptured) return true;
  if (IsDerivative(op) || op == Op::kVmap || IsComplexOp(op) || rules.expand != nullptr)
    return false;
  if (phase == Phase::kExpanded) return true;
  if (instruction.input != kNone) return op == Op::kInput;
  switch (rules.kind) {
    case OpKind::kSource:
      return op == Op::kFill ||
             (op != Op::kInput && op != Op::kPlaceholder && phase == Phase::kLowered);
    case OpKind::kKernel: return rules.kernel.describe != nullptr || phase == Phase::kSimplified;
    case OpKind::kAlias: return op == Op::kMark && phase == Phase::kSimplified;
    case OpKind::kTransfer: return phase == Phase::kSimplified;
    case OpKind::kTransform:
    case OpKind::kControlFlow: return false;
    default: return true;
  }
}

// Whether every number in it names something, so that it can be printed and its rules can run.
bool RefersWithinProgram(const Program& program, Id id) {
  const Instruction& instruction = program.instructions[id];
  const auto is_below = [](int64_t number, int64_t end) { return 0 <= number && number < end; };
  const int64_t arguments = program.argument_count + std::ssize(program.constants);
  return is_below(instruction.type, std::ssize(program.types)) && instruction.first_operand >= 0 &&
         instruction.first_operand + instruction.operand_count <= std::ssize(program.operands) &&
         std::ranges::all_of(program.OperandsOf(id), [&](Id x) { return is_below(x, id); }) &&
         (instruction.argument == kNone || instruction.op == Op::kCheckpoint ||
          is_below(instruction.argument, arguments)) &&
         (!program.RulesAt(id).attribute.is_wide ||
          is_below(static_cast<int32_t>(instruction.attribute.As<WideIndex>()),
                   std::ssize(program.wide_attributes)));
}

std::string ProblemOfType(Value y) try {
  const Program& program = y.program();
  const OpRules& rules = RulesOf(y.op());
  std::vector<const Type*> types;
  for (const Id operand : program.OperandsOf(y.id())) types.push_back(&program.TypeOf(operand));
  // Only the trace of a Subgraph could tell.
  const auto is_unknown = [](const Type* type) { return HasUnknownSize(*type); };
  if (HasUnknownSize(y.type()) || std::ranges::any_of(types, is_unknown)) return "";
  if (types.empty() && rules.kind != OpKind::kSource && y.op() != Op::kIota &&
      y.op() != Op::kCheckpoint && y.op() != Op::kGather)
    return "it has no operands";
  if (rules.infer == nullptr) return rules.fits(y) ? "" : "its type does not fit its operands";
  const Type inferred = rules.infer(types, y.attribute());
  return inferred == y.type() ? ""
                              : Text("its type should be ", inferred.dtype, " ", inferred.shape);
} catch (const ShapeError& error) {
  return error.what();
}

std::string ProblemOf(Value y, Phase phase) {
  const Instruction instruction = y.instruction();
  const OpRules& rules = RulesOf(instruction.op);
  if (!IsAllowed(instruction, phase)) return "this phase does not allow it";
  if (rules.takes_argument && instruction.argument == kNone) return "it needs an argument";
  if (instruction.op == Op::kInput && instruction.input == kNone)
    return "it needs an input's number";
  const bool takes_results =
      rules.kind == OpKind::kResult || IsLoopResult(instruction.op) || IsDerivative(instruction.op);
  for (int i = 0; i < instruction.operand_count && !takes_results; ++i) {
    if (!HasValue(y[i].op())) return Text("operand ", i, " has no value");
  }
  return ProblemOfType(y);
}

}  // namespace

std::string Verify(const Program& program, Phase phase) {
  Program copy = program;  // Rules take one that they could append to.
  for (Id id = 0; id < program.size(); ++id) {
    if (!RefersWithinProgram(program, id))
      return Text("%", id, " = ", program.RulesAt(id).name,
                  ": it names something that is not before it");
    if (const std::string problem = ProblemOf(Value(copy, id), phase); !problem.empty())
      return Text(Print(program, id), ": ", problem);
  }
  for (const Id output : program.outputs) {
    if (output < 0 || output >= program.size() || !HasValue(program.instructions[output].op))
      return Text("the output %", output, " has no value");
  }
  for (const auto& body : program.bodies) {
    if (const std::string problem = Verify(*body, Phase::kCaptured); !problem.empty())
      return "in a body, " + problem;
  }
  return "";
}

}  // namespace lull::graph
