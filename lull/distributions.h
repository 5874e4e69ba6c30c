// More draws. A result has the shape to which the parameters and `shape` broadcast, and no
// derivative. A parameter out of its range is a ValueError at the read.
#pragma once

#include "lull/creation.h"

namespace lull::random {

// With mean 1.
Tensor exponential(const Shape& shape, Options options = {}, Location = Location::current());
Tensor exponential(Integer auto size, Options options = {},
                   Location location = Location::current()) {
  return exponential({size}, options, location);
}
// With scale 1. Like beta, it has the type of its parameters unless the options name one.
Tensor gamma(Operand concentration, const Shape& shape = {}, Options options = {});
Tensor beta(Operand a, Operand b, const Shape& shape = {}, Options options = {});
// i64 by default. The rate lies in [0, 1e12].
Tensor poisson(Operand rate, const Shape& shape = {}, Options options = {});

}  // namespace lull::random
