#include "graph/program/ops/batch.h"

#include <algorithm>
#include <vector>

#include "graph/base/shapes.h"

namespace lull::graph {
namespace {

template <class Convert>
Batch::Operands EachOperand(const Batch& x, const Convert& convert) {
  Batch::Operands operands;
  for (int i = 0; i < std::ssize(x.operands); ++i) operands.push_back(convert(i));
  return operands;
}

Value Again(Value y, const Type& type, Values operands, Attribute attribute) {
  Instruction instruction = y.instruction();
  instruction.attribute = attribute;
  absl::InlinedVector<Id, 3> ids;
  for (const Value operand : operands) ids.push_back(operand.id());
  return {y.program(), y.program().Append(instruction, type, ids)};
}

// From y's op on each element in turn.
Value StackElements(const Batch& x, Values parts) {
  const auto stack = [](Values values, const Shape& shape) {
    std::vector<Value> rows;
    for (const Value value : values) rows.push_back(ReshapeTo(value, WithAxis(shape, 0, 1)));
    return Concat(rows, 0);
  };
  const auto result_types = RulesOf(x.y.op()).result_types;
  if (result_types == nullptr) return stack(parts, x.y.shape());
  std::vector<Value> stacks;
  for (const Type& type : result_types(x.y)) {
    std::vector<Value> results;
    for (const Value part : parts)
      results.push_back(ResultOf(part, static_cast<int>(stacks.size())));
    stacks.push_back(stack(results, type.shape));
  }
  return Emit(Op::kTuple, x.type(), stacks);
}

}  // namespace

Value Batch::Spread(int i) const {
  return BroadcastTo(operands[i], WithAxis(y[i].shape(), 0, count));
}

Batch::Operands Batch::AllSpread() const {
  return EachOperand(*this, [&](int i) { return Spread(i); });
}

Value Batch::Aligned(int i, int rank) const {
  if (!Varies(i)) return operands[i];
  const Shape shape = y[i].shape();
  const Shape ones = ToShape(kernels::Dims(rank - shape.rank(), 1));
  return ReshapeTo(operands[i], WithAxis(Joined(ones, shape), 0, count));
}

Value Batch::Element(int i, int64_t index) const {
  return Varies(i) ? ReshapeTo(SliceOf(operands[i], 0, index, 1), y[i].shape()) : operands[i];
}

Value Batch::Repeat(Values sources, Attribute attribute) const {
  return Again(y, type(), sources, attribute);
}

Value Batch::RepeatFolded(std::initializer_list<Value> sources, int axis) const {
  const Type folded{WithSize(y.shape(), axis, count * y.shape()[axis]), y.dtype()};
  return Unfold(Again(y, folded, sources, y.attribute()), axis, count);
}

Value Fold(Value x, int axis) {
  const Shape shape = x.shape();
  return ReshapeTo(MoveAxis(x, 0, axis),
                   WithSize(Part(shape, 1, shape.rank()), axis, shape[0] * shape[axis + 1]));
}

Value Unfold(Value x, int axis, int64_t count) {
  const Shape one = WithSize(x.shape(), axis, x.shape()[axis] / count);
  return MoveAxis(ReshapeTo(x, WithAxis(one, axis, count)), axis, 0);
}

Value BatchAlike(const Batch& x) { return x.Repeat(x.AllSpread(), x.y.attribute()); }

Value BatchBroadcasting(const Batch& x) {
  return x.Repeat(EachOperand(x, [&](int i) { return x.Aligned(i); }), x.y.attribute());
}

Value BatchOneByOne(const Batch& x) {
  std::vector<Value> results;
  for (int64_t index = 0; index < x.count; ++index) {
    const Batch::Operands operands = EachOperand(x, [&](int i) { return x.Element(i, index); });
    results.push_back(Again(x.y, x.y.type(), operands, x.y.attribute()));
  }
  return StackElements(x, results);
}

std::optional<Chunk> JointDraws(const Batch& x, Chunk own, int64_t size) {
  if (own.total == 0 && x.chunk.total == 0) return Chunk{};
  if (own.total != 0 && x.count > 1) return std::nullopt;
  const int64_t each = own.total != 0 ? own.total : size;
  return Chunk{x.chunk.first * each + own.first, std::max(x.chunk.total, x.count) * each};
}

Value BatchInChunksOfOne(const Batch& x) {
  std::vector<Value> results;
  for (int64_t index = 0; index < x.count; ++index) {
    const auto own = [&](int i) { return x.Varies(i) ? SliceOf(x[i], 0, index, 1) : x[i]; };
    const Chunk chunk{x.chunk.first + index, std::max(x.chunk.total, x.count)};
    results.push_back(RulesOf(x.y.op()).batch({x.y, 1, EachOperand(x, own), chunk}));
  }
  return StackElements(x, results);
}

}  // namespace lull::graph
