// The elementwise ops on floats, each beside its definition. An op that is added here is tested for
// its values, its accuracy, its behaviour under fusion and its derivatives.
#pragma once

#include <cstdint>
#include <span>

#include "lull/lull.h"

namespace lull::test {

using Real = long double;

enum class Accuracy : uint8_t {
  rounded,   // The exact result, rounded once.
  four_ulp,  // Over the whole range.
  composite  // A few roundings of terms that may cancel.
};

struct UnaryOp {
  const char* name;
  Tensor (*op)(Input);
  Real (*exact)(Real);
  Accuracy accuracy;
  double low = -3, high = 3;  // Where it is defined and tame.
};
std::span<const UnaryOp> UnaryOps();

struct BinaryOp {
  const char* name;
  Tensor (*op)(Operand, Operand);
  Real (*exact)(Real, Real);
  Accuracy accuracy;
  double low = -3, high = 3;  // For both operands.
};
std::span<const BinaryOp> BinaryOps();

}  // namespace lull::test
