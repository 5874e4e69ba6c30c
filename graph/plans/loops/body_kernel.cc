#include "graph/plans/loops/body_kernel.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "graph/program/fusibility.h"
#include "graph/program/value.h"
#include "kernels/ir/loop_nest.h"
#include "kernels/ir/vector_math.h"

namespace lull::graph {

using kernels::Vector;

bool HasAlarm(const Program& body) {
  return std::ranges::count(body.instructions, Op::kCheck, &Instruction::op) > 0;
}

int32_t BufferCount(const Program& body) {
  return static_cast<int32_t>(body.overwritable.size()) + body.loop->stacks +
         (HasAlarm(body) ? 1 : 0);
}

Vector BodyOperands::Load(Id input_or_fill, const kernels::Dims& strides, int64_t element) {
  const Instruction& instruction = body_.instructions[input_or_fill];
  const Type& type = body_.TypeOf(input_or_fill);
  if (instruction.input == kNone)
    return LoadArgument(instruction.argument, type.dtype, kernels::Dims(strides.size()));
  const int32_t item = instruction.input - body_.loop->states;
  return kernels::Load(
      kernel_.loop.code, type.dtype,
      Add(instruction.input, type, item >= 0 && item < body_.loop->items, strides, element));
}

Vector BodyOperands::LoadArgument(int32_t argument, DType dtype, const kernels::Dims& strides) {
  if (argument == LoopSignature::kIndex)
    return kernels::Load(
        kernel_.loop.code, i64,
        Add(kernels::kIndexSlot, {{}, i64}, /*moves=*/true, kernels::Dims(strides.size()), 0));
  if (const int32_t constant = argument - body_.argument_count;
      constant >= 0 && dtype == kernels::LaneOf(dtype))
    return Append(kernel_.loop.code, {.opcode = kernels::Opcode::kConstant,
                                      .lane = dtype,
                                      .immediate = body_.constants[constant]});
  return kernels::Load(
      kernel_.loop.code, dtype,
      Add(BufferCount(body_) + argument, {{}, dtype}, /*moves=*/false, strides, 0));
}

void BodyOperands::Store(Vector value, int32_t output, const kernels::Dims& strides,
                         int64_t element) {
  const Type& type = body_.TypeOf(body_.outputs[output]);
  const int32_t stack = output - body_.loop->states;
  kernels::Store(
      value, type.dtype,
      Add(stack < 0 ? output : inputs() + stack, type, /*moves=*/stack >= 0, strides, element));
}

int BodyOperands::Add(int32_t slot, const Type& type, bool moves, const kernels::Dims& strides,
                      int64_t element) {
  kernels::View view{{slot, element * kernels::SizeOf(type.dtype)}, type.dtype, strides};
  if (moves) view.address.terms = {{LoopSignature::kIndex, type.bytes()}};
  std::vector<kernels::View>& operands = kernel_.loop.operands;
  const auto number = std::ranges::find(operands, view) - operands.begin();
  if (number == std::ssize(operands)) {
    operands.push_back(std::move(view));
    kernel_.steps.push_back(moves ? (body_.loop->reverse ? -type.size() : type.size()) : 0);
  }
  return static_cast<int>(number);
}

std::optional<kernels::IteratedKernel> ElementwiseKernel(const Program& whole) {
  // Bounds the code, as fusion does.
  constexpr Id kMaxInstructions = 256;
  if (whole.size() > kMaxInstructions) return std::nullopt;
  Program body = whole;
  const Shape domain = body.TypeOf(body.outputs[0]).shape;
  kernels::IteratedKernel kernel{.loop = {.dims = kernels::ToDims(domain), .may_stream = false},
                                 .count_argument = LoopSignature::kCount};
  BodyOperands memory(body, kernel);
  const auto strides_of = [&](const Shape& shape) {
    return BroadcastStrides(StridesIn(shape, kRowMajor), shape, domain);
  };
  std::vector<Vector> registers;
  for (Id id = 0; id < body.size(); ++id) {
    const Instruction instruction = body.instructions[id];
    const Type type = body.TypeOf(id);
    const bool is_state = instruction.input != kNone && instruction.input < body.loop->states;
    if (Broadcast(type.shape, domain) != domain || (is_state && type.shape != domain))
      return std::nullopt;
    absl::InlinedVector<Vector, 3> operands;
    for (const Id operand : body.OperandsOf(id)) operands.push_back(registers[operand]);
    if (instruction.input != kNone || instruction.op == Op::kFill) {
      registers.push_back(memory.Load(id, strides_of(type.shape)));
    } else if (instruction.op == Op::kBroadcast ||
               (instruction.op == Op::kReshape && type.size() == 1)) {
      registers.push_back(operands[0]);
    } else if (body.RulesAt(id).kind == OpKind::kElementwise) {
      registers.push_back(LowerElement(Value(body, id), operands));
    } else {
      return std::nullopt;
    }
  }
  // Last, since a state is updated in place.
  for (int32_t i = 0; i < std::ssize(body.outputs); ++i) {
    if (body.TypeOf(body.outputs[i]).shape != domain) return std::nullopt;
    memory.Store(registers[body.outputs[i]], i, strides_of(domain));
  }
  kernel.loop.code = Pruned(kernel.loop.code);
  Coalesce(kernel.loop);
  return kernel.loop.dims.size() == 1 ? std::optional(std::move(kernel)) : std::nullopt;
}

}  // namespace lull::graph
