// Ops that move complex numbers move their pairs unchanged, since axes count from the first.
// Arithmetic is recorded on the parts, and here each op takes those straight from the op before it.
#include <algorithm>
#include <array>
#include <memory>
#include <utility>
#include <vector>

#include "graph/passes/passes.h"
#include "graph/program/derivative.h"
#include "graph/program/rewrite.h"
#include "graph/program/value.h"

namespace lull::graph {
namespace {

bool HasComplexValues(const Program& program) {
  return std::ranges::any_of(program.types, kernels::IsComplex, &Type::dtype) ||
         std::ranges::any_of(program.bodies,
                             [](const auto& body) { return HasComplexValues(*body); });
}

class ComplexLowerer {
 public:
  explicit ComplexLowerer(const Program& program)
      : program_(program), copy_(program), parts_(program.size()), is_target_(program.size()) {
    for (Id id = 0; id < program.size(); ++id) {
      const Instruction& instruction = program.instructions[id];
      if (!IsDerivative(instruction.op) || instruction.operand_count == 0) continue;
      const DerivativeOperands operands(instruction.op, instruction.attribute,
                                        program.OperandsOf(id));
      for (const Id target : operands.targets) is_target_[target] = true;
    }
  }

  Program Run() && {
    Program& result = copy_.result;
    for (auto& body : result.bodies) {
      if (std::optional<Program> lowered = LowerComplex(*body))
        body = std::make_shared<const Program>(*std::move(lowered));
    }
    for (Id id = 0; id < program_.size(); ++id) {
      Instruction instruction = program_.instructions[id];
      result.build.appending = instruction.from;
      result.build.appending.debug = DebugLevel::kOff;
      std::vector<Id> operands = copy_.OperandsOf(id);
      if (const Value value = Replacement(id, operands)) {
        operands = {value.id()};
        MakeAlias(instruction);
        instruction.argument = kNone;
      }
      copy_.renamed[id] = result.Append(instruction, AsPairs(program_.TypeOf(id)), operands);
    }
    result.build.appending = {};
    return std::move(copy_).Finish();
  }

 private:
  using Parts = std::array<Value, 2>;

  // Empty for an op that only needs its new type.
  Value Replacement(Id id, std::span<const Id> operands) {
    const Instruction& instruction = program_.instructions[id];
    const auto& [shape, dtype] = program_.TypeOf(id);
    Program& result = copy_.result;
    switch (instruction.op) {
      case Op::kReinterpret: return {result, operands[0]};
      case Op::kComplex: return Join(id, {Value(result, operands[0]), Value(result, operands[1])});
      case Op::kComplexPart:
        return PartOf(program_.OperandsOf(id)[0], program_.Attr<Number>(id).value);
      case Op::kFill: {
        if (!kernels::IsComplex(dtype)) return {};
        const Type type{shape, kernels::RealOf(dtype)};
        const Instruction fill{
            .op = Op::kFill, .argument = instruction.argument, .from = result.build.appending};
        return Join(id, {Value(result, result.Append(fill, type, {})), Fill(result, type, 0)});
      }
      default: return {};
    }
  }

  // A stored value, and one that a derivative or a check looks at, must be read as a whole.
  Value Join(Id id, Parts parts) {
    const Instruction& instruction = program_.instructions[id];
    if (instruction.input == kNone && !is_target_[id] && instruction.from.debug == DebugLevel::kOff)
      parts_[id] = parts;
    const int rank = parts[0].shape().rank();
    for (Value& part : parts) part = ReshapeTo(part, WithAxis(part.shape(), rank, 1));
    return Concat(parts, rank);
  }

  // Each is cut once, so that the two cotangents are joined rather than summed.
  Value PartOf(Id z, int64_t number) {
    Value& part = parts_[z][number];
    const Shape& shape = program_.TypeOf(z).shape;
    if (!part)
      part =
          ReshapeTo(SliceOf(Value(copy_.result, copy_.renamed[z]), shape.rank(), number, 1), shape);
    return part;
  }

  const Program& program_;
  Rewrite copy_;
  std::vector<Parts> parts_;
  std::vector<bool> is_target_;
};

}  // namespace

std::optional<Program> LowerComplex(const Program& program) {
  if (!HasComplexValues(program)) return std::nullopt;
  return ComplexLowerer(program).Run();
}

}  // namespace lull::graph
