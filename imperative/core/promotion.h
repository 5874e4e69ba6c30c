// PyTorch's rules for the type of a mixed operation.
#pragma once

#include <cstdint>

#include "imperative/core/record.h"

namespace lull::internal {

// Booleans, integers, floats and complex numbers, in rising order.
constexpr int KindOf(DType dtype) {
  return IsComplex(dtype) ? 3 : IsFloat(dtype) ? 2 : dtype == boolean ? 0 : 1;
}

// The smallest type of the higher kind that holds both.
DType Promote(DType a, DType b);
// A number releases to a tensor of its own kind or a higher one, and so does a tensor without axes
// to one that has some, unless it is an f64 or a c128.
DType ResultType(const Operand& a, const Operand& b);

// Whether converting the number to an integer type keeps its whole part. True for other types.
bool Fits(const Scalar& number, DType dtype);
// The element's bits, or those of its real part. Throws ValueError unless it fits.
uint64_t ScalarBits(const Scalar& number, DType dtype);
// The operand as a tensor of that type.
Tensor Convert(const Operand& operand, DType dtype);

}  // namespace lull::internal
