#include "kernels/ir/loop_nest.h"

#include <algorithm>

namespace lull::kernels {

void Coalesce(LoopNest& loop) {
  size_t kept = 0;
  for (size_t axis = 0; axis < loop.dims.size(); ++axis) {
    const int64_t size = loop.dims[axis];
    if (size == 1) continue;
    const bool merges = kept > 0 && std::ranges::all_of(loop.operands, [&](const View& operand) {
                          return operand.strides[kept - 1] == operand.strides[axis] * size;
                        });
    if (merges) {
      loop.dims[kept - 1] *= size;
    } else {
      loop.dims[kept++] = size;
    }
    for (View& operand : loop.operands) operand.strides[kept - 1] = operand.strides[axis];
  }
  loop.dims.resize(kept);
  for (View& operand : loop.operands) operand.strides.resize(kept);
  if (kept == 0) {
    loop.dims.push_back(1);
    for (View& operand : loop.operands) operand.strides.push_back(1);
  }
}

ByteWalk::ByteWalk(const Dims& all, const View& view, size_t first, size_t end) {
  LoopNest loop{
      .dims = {all.begin() + first, all.begin() + end},
      .operands = {{.strides = {view.strides.begin() + first, view.strides.begin() + end}}}};
  Coalesce(loop);
  dims = loop.dims;
  strides = loop.operands[0].strides;
  for (int64_t& stride : strides) stride *= SizeOf(view.dtype);
}

bool Reduces(const LoopNest& loop) {
  return std::ranges::any_of(loop.code, IsReduction, &VectorInstruction::opcode);
}

bool ReducesAlong(const LoopNest& loop, size_t axis, bool partly) {
  return std::ranges::any_of(loop.code, [&](const VectorInstruction& instruction) {
    if (!IsReduction(instruction.opcode)) return false;
    const Dims& strides = loop.operands[instruction.immediate].strides;
    return strides[axis] == 0 && (!partly || std::ranges::max(strides) > 0);
  });
}

bool StaysInRow(const LoopNest& loop, const View& operand, int64_t rows, int64_t elements) {
  if (loop.dims[0] % rows != 0 || !operand.address.terms.empty()) return false;
  const int64_t per_row = loop.dims[0] / rows;
  const int64_t share = operand.strides[0] * per_row;
  int64_t first = operand.address.offset / SizeOf(operand.dtype);
  int64_t last = first;
  for (size_t axis = 0; axis < loop.dims.size(); ++axis) {
    const int64_t reach = ((axis == 0 ? per_row : loop.dims[axis]) - 1) * operand.strides[axis];
    (reach < 0 ? first : last) += reach;
  }
  return share * rows == elements && first >= 0 && last < share;
}

}  // namespace lull::kernels
