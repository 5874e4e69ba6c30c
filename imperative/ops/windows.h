// What convolutions and pools share.
#pragma once

#include <ostream>

#include "imperative/core/record.h"
#include "lull/convolution.h"

namespace lull {

std::ostream& operator<<(std::ostream& out, const PerAxis& numbers);

namespace internal {

// One number for each of so many axes. Throws ValueError if there is another count of them, or one
// is too small.
Dims AlongAxes(const char* name, const PerAxis& numbers, int axes, int least);

// Runs a body that needs a batch of images, of that rank, on one that may stand alone.
template <class Body>
Tensor InBatch(const Tensor& x, int rank, const Body& body) {
  return ShapeOf(x).rank() == rank ? body(x) : squeeze(body(expand_dims(x, 0)), 0);
}

}  // namespace internal
}  // namespace lull
