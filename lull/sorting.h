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

// The shapes of these depend on the elements, so they read x.

// [count, rank]: the i64 index of each element that is not zero, in row-major order, as in PyTorch.
Tensor nonzero(Input x);
// The distinct elements, sorted, in one axis. All NaNs count as one.
Tensor unique(Input x);
struct Unique {
  Tensor values;
  Tensor indices;  // Where each first occurs, in row-major order.
  Tensor inverse;  // In x's shape: each element's place among the values.
  Tensor counts;
};
Unique unique_all(Input x);
struct BincountOptions {
  Tensor weights;  // Added up in place of ones.
  int64_t min_length = 0;
};
// How often each number from 0 to the largest occurs in a vector, as i64.
Tensor bincount(Input x, const BincountOptions& options = {});

}  // namespace lull
