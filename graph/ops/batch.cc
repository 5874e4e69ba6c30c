#include "graph/ops/batch.h"

#include <vector>

#include "graph/shapes.h"

namespace lull::graph {
namespace {

template <class Convert>
Batch::Operands EachOperand(const Batch& x, const Convert& convert) {
  Batch::Operands operands;
  for (int i = 0; i < std::ssize(x.operands); ++i) operands.push_back(convert(i));
  return operands;
}

Value Again(Value y, const Type& type, Values operands, int64_t attribute) {
  Instruction instruction = y.instruction();
  instruction.attribute = attribute;
  absl::InlinedVector<Id, 3> ids;
  for (const Value operand : operands) ids.push_back(operand.id());
  return {y.program(), y.program().Append(instruction, type, ids)};
}

}  // namespace

Value Batch::Spread(int i) const {
  return BroadcastTo(operands[i], WithAxis(y[i].shape(), 0, count));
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

Value Batch::Repeat(Values sources, int64_t attribute) const {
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

Value BatchAlike(const Batch& x) {
  return x.Repeat(EachOperand(x, [&](int i) { return x.Spread(i); }), x.y.attribute());
}

Value BatchAlongAxis(const Batch& x) {
  return x.Repeat(EachOperand(x, [&](int i) { return x.Spread(i); }), NextAxis(x.y.attribute()));
}

Value BatchBroadcasting(const Batch& x) {
  return x.Repeat(EachOperand(x, [&](int i) { return x.Aligned(i); }), x.y.attribute());
}

Value BatchOneByOne(const Batch& x) {
  std::vector<Value> results;
  for (int64_t index = 0; index < x.count; ++index) {
    const Batch::Operands operands = EachOperand(x, [&](int i) { return x.Element(i, index); });
    results.push_back(
        ReshapeTo(Again(x.y, x.y.type(), operands, x.y.attribute()), WithAxis(x.y.shape(), 0, 1)));
  }
  return Emit(Op::kConcat, x.type(), results, 0);
}

}  // namespace lull::graph
