// For ops whose kernels make their own draws.
#pragma once

#include <cstdint>

#include "lull/tensor.h"

namespace lull::internal {

struct ReservedDraw {
  Tensor seed;  // An i64 scalar.
  uint64_t number = 0;
};
// A draw owns all the Philox counters under its number, so it never needs to know its size.
ReservedDraw NextDraw();

}  // namespace lull::internal
