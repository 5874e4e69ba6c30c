// Complex tensors, as their two parts and as pairs of floats.
#pragma once

#include "imperative/core/record.h"

namespace lull::internal {

struct ComplexParts {
  Tensor re, im;
};

// These take f32 or f64, which broadcast, and a complex tensor.
Tensor Joined(const ComplexParts& z);
ComplexParts Parted(const Tensor& z);

// With a last axis of 2, and back.
Tensor AsPairs(const Tensor& z);
Tensor FromPairs(const Tensor& pairs);

// For a function that is linear over the real numbers.
Tensor ByParts(const Tensor& z, const auto& function) {
  const auto [re, im] = Parted(z);
  return Joined({function(re), function(im)});
}

// Cast, to or from a complex type.
Tensor CastComplex(const Tensor& x, DType dtype);

}  // namespace lull::internal
