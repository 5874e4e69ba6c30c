// What convolutions and pools share.
#pragma once

#include <ostream>

#include "imperative/core/record.h"
#include "lull/convolution.h"

namespace lull {

inline std::ostream& operator<<(std::ostream& out, PerAxis numbers) {
  if (numbers.rows == numbers.columns) return out << numbers.rows;
  return out << "{" << numbers.rows << ", " << numbers.columns << "}";
}

namespace internal {

inline void CheckAtLeast(const char* name, PerAxis numbers, int least) {
  if (numbers.rows < least || numbers.columns < least) {
    Fail<ValueError>(name, " must be at least ", least, ", but is ", numbers);
  }
}

// Runs a body that needs a batch of images on one that may stand alone.
template <class Body>
Tensor InBatch(const Tensor& x, const Body& body) {
  return ShapeOf(x).rank() == 4 ? body(x) : squeeze(body(expand_dims(x, 0)), 0);
}

}  // namespace internal
}  // namespace lull
