// Host numbers that meet no float take the default type, as in where(c, 0.1, 0.2). Such an f32
// notes the few numbers that it holds, so that an f64 beside it can have them exactly.
#pragma once

#include "imperative/core/record.h"

namespace lull::internal {

using graph::NumbersOf;

// Whether it is a host number, a boolean, or has such a note.
inline bool IsMadeOfNumbers(const Operand& x) {
  return x.number() || DTypeOf(x.tensor()) == boolean || NumbersOf(NodeOf(x.tensor())) != nullptr;
}

// Apply, for an elementwise op with an f32 result whose operands a and b are made of numbers. The
// condition of a kWhere is not among those, and a unary op has the same for both.
Tensor ApplyToNumbers(Op op, std::initializer_list<Node*> inputs, const Operand& a,
                      const Operand& b);

// The f64 of a tensor with such a note.
Tensor ExactlyInF64(const Tensor& x);

}  // namespace lull::internal
