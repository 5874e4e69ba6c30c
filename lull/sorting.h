// Sorting and searching. NaN sorts above infinity, and equal elements keep their order.
#pragma once

#include <cstdint>

#include "lull/tensor.h"

namespace lull {

// From the smallest up.
Tensor sort(Input x, int axis = -1);
// The i64 indices that sort x.
Tensor argsort(Input x, int axis = -1);

struct TopK {
  Tensor values, indices;
};
// The k largest, from the largest down.
TopK topk(Input x, int64_t k, int axis = -1);

// The shapes of these two depend on the elements, so they read x.

// [count, rank]: the i64 index of each element that is not zero, in row-major order, as in PyTorch.
Tensor nonzero(Input x);
// The distinct elements, sorted, in one axis. All NaNs count as one.
Tensor unique(Input x);

}  // namespace lull
