// What matmuls, convolutions and attention share. A product sums in the lane type of its result.
// Each of its factors has that type or a narrower one, and is widened as it is read.
#pragma once

#include <vector>

#include "graph/program/ops/attention.h"
#include "graph/program/value.h"

namespace lull::graph {

// Attention's other operands are its settings.
constexpr bool IsFactor(Op product, int operand) {
  return (product != Op::kAttention && product != Op::kAttentionGradients) || operand <= kValues ||
         operand == kAttentionCotangent;
}

// The same product, or result of one, in another type of the same lane.
inline Value WithResultType(Value y, DType dtype) {
  if (y.dtype() == dtype) return y;
  Program& program = y.program();
  Instruction instruction = y.instruction();
  if (y.op() == Op::kMatmul) {
    auto matmul = y.Attr<Matmul>();
    matmul.dtype = dtype;
    instruction.attribute = matmul;
  }
  const std::vector operands(program.OperandsOf(y.id()).begin(), program.OperandsOf(y.id()).end());
  return {program, program.Append(instruction, {y.shape(), dtype}, operands)};
}

}  // namespace lull::graph
