// A DataStream's draws as lull's tensors, on the default device.
#pragma once

#include <cstdint>
#include <functional>
#include <numeric>

#include "bench/data_stream.h"
#include "lull/lull.h"

namespace bench {

inline int64_t element_count(const lull::Shape& shape) {
  return std::accumulate(shape.begin(), shape.end(), int64_t{1}, std::multiplies());
}

inline lull::Tensor uniform(DataStream& stream, const lull::Shape& shape, double deviation = 1) {
  return lull::from_data(stream.uniform(element_count(shape), deviation), shape);
}

inline lull::Tensor integers(DataStream& stream, const lull::Shape& shape, int64_t limit) {
  return lull::from_data(stream.integers(element_count(shape), limit), shape);
}

// Some 65,536 elements of each, at an odd stride, which visits every lane of a vector.
inline lull::Tensors sampled(lull::Tensors arrays) {
  eval(arrays);  // Otherwise only the samples would have to be computed.
  for (lull::Tensor& array : arrays)
    array = reshape(array, {-1})[lull::Slice{0, {}, (array.size() >> 16) | 1}];
  return arrays;
}

}  // namespace bench
