// Statistics and interpolation, with NumPy's meanings. Integers give the default float, except in
// searchsorted and diff.
#pragma once

#include <cstdint>
#include <optional>
#include <utility>

#include "lull/tensor.h"

namespace lull {

// A NaN among the elements gives NaN. Reducing an empty axis is a ShapeError.
Tensor median(Input x, const Axes& axes = {}, bool keep_dims = false);
// Linear between neighbours. q lies in [0, 1], and its axes come first in the result.
Tensor quantile(Input x, Operand q, const Axes& axes = {}, bool keep_dims = false);

// x is [..., variables, observations], or one variable.
Tensor cov(Input x, int ddof = 1);
Tensor corrcoef(Input x);

struct Histogram {
  Tensor counts, edges;  // The counts are i64. Only the last bin includes its right edge.
};
// Of all the elements. By default the range is theirs, and one that is not finite is a ValueError
// at the read.
Histogram histogram(Input x, int64_t bins = 10,
                    std::optional<std::pair<double, double>> range = std::nullopt);
Histogram histogram(Input x, Input edges);

// The differences of neighbours, so many times over. For booleans, whether they differ.
Tensor diff(Input x, int order = 1, int axis = -1);

// For each value, the i64 number of elements of the sorted vector that are below it, or with
// `right` not above it.
Tensor searchsorted(Input sorted, Input values, bool right = false);
// The line through the points (xs, ys), which is level beyond its ends. It is a ValueError at the
// read if the xs fall anywhere.
Tensor interp(Input x, Input xs, Input ys);

}  // namespace lull
