// Only what passes between ops of the API is checked, since a composite may make a NaN on the way
// and then mask it.
#include <algorithm>
#include <limits>
#include <vector>

#include "graph/passes/passes.h"
#include "graph/program/rewrite.h"
#include "graph/program/value.h"

namespace lull::graph {
namespace {

Value Any(Value flags) {
  const AxisSet all_axes = AxisSet::All(flags.shape().rank());
  return 0 < ReshapeTo(Emit(Op::kMax, {CastTo(flags, f32)}, all_axes), {});
}

Value HasInfinity(Value x) {
  return Any(Emit(Op::kAbs, {x}) == std::numeric_limits<double>::infinity());
}

void Check(Value flag, const Instruction& mark, const NanReport& report) {
  Program& program = flag.program();
  const Instruction fill{.op = Op::kFill, .argument = ConstantArgument(program, report.Pack())};
  Emit(Op::kCheck, {Value(program, program.Append(fill, {{}, i64}, {})), flag}, mark.attribute);
}

}  // namespace

Program CheckMarks(Program program) {
  if (std::ranges::count(program.instructions, Op::kMark, &Instruction::op) == 0) return program;
  Rewrite copy(program);
  // Whether an infinity has come into the op, such as a mask's. It may hand that on.
  std::vector<Value> excused(program.size());
  for (Id id = 0; id < program.size(); ++id) {
    const Instruction& instruction = program.instructions[id];
    copy.result.build.appending = instruction.from;
    Value& excuse = excused[id];
    for (const Id operand : program.OperandsOf(id)) {
      const Value other = excused[operand];
      if (other) excuse = excuse ? Emit(Op::kOr, {excuse, other}) : other;
    }
    if (instruction.op == Op::kMark) {
      const Value x(copy.result, copy.renamed[id] = copy.OperandsOf(id)[0]);
      NanReport report{id, instruction.from.source, instruction.from.derivative != 0, false};
      Check(Any(Emit(Op::kNotEqual, {x, x})), instruction, report);
      report.is_infinity = true;
      if (instruction.from.debug == DebugLevel::kInfinity) {
        Check(excuse ? Emit(Op::kAnd, {HasInfinity(x), ~excuse}) : HasInfinity(x), instruction,
              report);
      }
    } else {
      copy.Keep(id);
    }
    const OpKind kind = program.RulesAt(id).kind;
    if (!IsStructural(kind) || kind == OpKind::kResult) continue;
    const Value source(copy.result, copy.renamed[id]);
    excuse = kernels::IsFloat(source.dtype()) && source.type().size() != 0 ? HasInfinity(source)
                                                                           : Value();
  }
  return Simplify(ChainCollectives(std::move(copy).Finish()));
}

}  // namespace lull::graph
