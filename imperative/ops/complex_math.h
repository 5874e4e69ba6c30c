// Arithmetic on complex numbers, as that of their parts.
#pragma once

#include "imperative/core/complex.h"

namespace lull::internal {

// The ops of two operands that have a complex meaning, in that type. Any other throws ShapeError.
Tensor OfComplex(Op op, const Operand& a, const Operand& b, DType dtype);
// The same for those of one.
Tensor OfComplex(Op op, const Tensor& z);

// For a product of a and b that is linear in each, and that takes real numbers.
Tensor ComplexProduct(const Operand& a, const Operand& b, DType dtype,
                      const std::function<Tensor(const Tensor&, const Tensor&)>& times);

}  // namespace lull::internal
