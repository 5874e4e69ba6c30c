// Ops that are driven by tensors of indices or labels. Those are checked when they are computed.
#pragma once

#include <cstdint>
#include <optional>

#include "imperative/core/record.h"
#include "lull/attention.h"

namespace lull::internal {

// Indices into an axis of that size, as i64 in [0, size).
Tensor CheckedIndices(const Tensor& indices, Size size, int axis);
// Checks numbers that may not be negative. The message has "what 7" and "5 of_what".
Tensor CheckedNumbers(const Tensor& numbers, Size size, const char* what, const char* of_what);
// As i64 in [0, longest].
Tensor CheckedLengths(const Tensor& lengths, Size longest);
// take, for such indices. They may count through several axes, in row-major order.
Tensor TakeChecked(const Tensor& x, const Tensor& indices, int axis, int axes = 1);
Tensor TakeAlongChecked(const Tensor& x, const Tensor& indices, int axis);
// The row-major places that take_along_axis reads.
Tensor CheckedPlaces(const Shape& shape, const Tensor& indices, int axis);
// The places of the set flags of a vector, and then zeros up to the capacity, which must hold them.
Tensor PositionsOf(const Tensor& flags, Size capacity);
// The values as x's type, or a lane type of it. Throws ShapeError if they are of a higher kind.
Tensor ValuesFor(const Tensor& x, const Operand& values, DType dtype);
// x with the values written at, or added to, what take(x, indices, axis) reads.
Tensor Scatter(Op op, const Tensor& x, const Tensor& indices, const Operand& values, int axis);

// Labels in [0, classes), or equal to `ignored`, as a mask with a new last axis.
Tensor MatchLabels(const Tensor& labels, Size classes, std::optional<int64_t> ignored);

}  // namespace lull::internal
