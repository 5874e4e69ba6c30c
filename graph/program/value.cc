#include "graph/program/value.h"

#include <algorithm>
#include <array>

#include "absl/container/inlined_vector.h"

namespace lull::graph {

namespace {

Value AppendSource(Program& program, Op op, const Type& type, int32_t argument = kNone) {
  return {program, program.Append({.op = op, .argument = argument, .from = program.build.appending},
                                  type, {})};
}

}  // namespace

Value Value::Constant(double number) const { return Fill(*program_, {{}, dtype()}, number); }

bool Value::IsConstant(double number) const {
  return instruction().op == Op::kFill &&
         program_->ConstantOf(id_) == kernels::ElementBits(dtype(), number);
}

Value Emit(Op op, std::initializer_list<Value> operands, Attribute attribute) {
  absl::InlinedVector<const Type*, 3> types;
  for (const Value operand : operands) types.push_back(&operand.program().TypeOf(operand.id()));
  return Emit(op, RulesOf(op).infer(types, attribute), operands, attribute);
}

Value Emit(Op op, const Type& type, std::initializer_list<Value> operands, Attribute attribute,
           int32_t argument) {
  return Emit(op, type, Values(operands), attribute, argument);
}

Value Emit(Op op, const Type& type, Values operands, Attribute attribute, int32_t argument) {
  Instruction instruction{.op = op, .argument = argument, .attribute = attribute};
  absl::InlinedVector<Id, 3> ids;
  for (const Value operand : operands) {
    ids.push_back(operand.id());
    if (kernels::IsFloat(type.dtype)) instruction.tracked |= operand.instruction().tracked;
  }
  instruction.has_history = instruction.tracked;
  Program& program = operands.begin()->program();
  instruction.from = program.build.appending.source != kNone ? program.build.appending
                                                             : operands[0].instruction().from;
  return {program, program.Append(instruction, type, ids)};
}

Value ResultOf(Value kernel, int number) {
  return Emit(Op::kResult, RulesOf(kernel.op()).result_types(kernel)[number], {kernel},
              Number{number});
}

int32_t ConstantArgument(Program& program, uint64_t bits) {
  // Rules use the same few numbers again and again. A bounded search keeps planning linear.
  constexpr ptrdiff_t kSearched = 16;
  std::vector<uint64_t>& constants = program.constants;
  const auto first = constants.end() - std::min(kSearched, std::ssize(constants));
  const auto index = std::find(first, constants.end(), bits) - constants.begin();
  if (index == std::ssize(constants)) constants.push_back(bits);
  return program.argument_count + static_cast<int32_t>(index);
}

Value Fill(Program& program, const Type& type, double number) {
  const int32_t argument = ConstantArgument(program, kernels::ElementBits(type.dtype, number));
  return AppendSource(program, Op::kFill, type, argument);
}

Value Iota(Program& program, const Shape& shape) {
  return AppendSource(program, Op::kIota, {shape, i64});
}

Value Placeholder(Program& program, const Type& type) {
  return Tracked(AppendSource(program, Op::kPlaceholder, type));
}

Value Untracked(Value x) {
  const Value alias = Emit(Op::kIdentity, {x});
  x.program().instructions.back().tracked = x.program().instructions.back().has_history = 0;
  return alias;
}

Value Tracked(Value x) {
  const Value alias = Untracked(x);
  x.program().instructions.back().tracked = kernels::IsFloat(x.dtype());
  return alias;
}

Value Marked(Value x, DebugLevel debug, DeviceIndex device, Id blamed) {
  const Value mark = Emit(Op::kMark, {x}, CheckTag{blamed, device});
  Provenance& from = x.program().instructions.back().from;
  from.debug = debug;
  from.device = device;
  return mark;
}

Value CastTo(Value x, DType dtype) {
  return x.dtype() == dtype ? x : Emit(Op::kCast, {x}, CastType{dtype});
}

Value ReshapeTo(Value x, const Shape& shape) {
  return x.shape() == shape ? x : Emit(Op::kReshape, {shape, x.dtype()}, {x});
}

Value Reshaped(Value x, const Shape& shape) {
  while (x.op() == Op::kReshape) x = x[0];
  return ReshapeTo(x, shape);
}

Value BroadcastTo(Value x, const Shape& shape) {
  return x.shape() == shape ? x : Emit(Op::kBroadcast, {shape, x.dtype()}, {x});
}

Value MoveAxis(Value x, int from, int to) {
  if (from == to) return x;
  kernels::Dims order = kRowMajor.Axes(x.shape().rank());
  order.erase(order.begin() + from);
  order.insert(order.begin() + to, from);
  return Emit(Op::kTranspose, {x}, Order(order));
}

Value SliceOf(Value x, int axis, int64_t start, int64_t count) {
  return Emit(Op::kSlice, {WithSize(x.shape(), axis, count), x.dtype()}, {x}, Strided(axis, 1),
              ConstantArgument(x.program(), start));
}

Value Concat(Values parts, int axis) {
  if (parts.size() == 1) return parts[0];
  int64_t length = 0;
  for (const Value part : parts) length += part.program().TypeOf(part.id()).shape[axis];
  return Emit(Op::kConcat, {WithSize(parts[0].shape(), axis, length), parts[0].dtype()}, parts,
              Axis{axis});
}

std::optional<int64_t> FixedStart(const Program& program, Id y) {
  const Instruction& instruction = program.instructions[y];
  if (instruction.op != Op::kSlice || program.Attr<Strided>(y).step != 1) return std::nullopt;
  return program.ConstantOf(y);
}

bool MakeUpOneValue(const Program& program, std::span<const Id> slices, int axis) {
  int64_t end = 0;
  for (const Id slice : slices) {
    if (FixedStart(program, slice) != end || program.Attr<Strided>(slice).axis != axis ||
        program.OperandsOf(slice)[0] != program.OperandsOf(slices[0])[0]) {
      return false;
    }
    end += program.TypeOf(slice).shape[axis];
  }
  return end == program.TypeOf(program.OperandsOf(slices[0])[0]).shape[axis];
}

Value SumTo(Value x, const Shape& shape) {
  const Shape from = x.shape();
  AxisSet axes;
  for (int axis = 0; axis < from.rank(); ++axis) {
    const int own = axis - from.rank() + shape.rank();
    if (from[axis] != (own < 0 ? 1 : shape[own])) axes.insert(axis);
  }
  // A bias's gradient needs only the totals of images, which spreading a maximum leaves as they
  // were.
  if (x.instruction().op == Op::kMaxUnpool && axes.contains(2) && axes.contains(3)) x = x[0];
  if (!axes.empty()) {
    x = CastTo(Emit(Op::kSum, {CastTo(x, kernels::LaneOf(x.dtype()))}, axes), x.dtype());
  }
  return ReshapeTo(x, shape);
}

Value AnyTo(Value flags, const Shape& shape) { return 0 < SumTo(CastTo(flags, f32), shape); }

}  // namespace lull::graph
