// For ops whose kernels make their own draws.
#pragma once

#include <cstdint>

namespace lull::internal {

struct ReservedDraw {
  uint64_t seed = 0, number = 0;
};
// A draw owns all the Philox counters under its number, so it never needs to know its size.
ReservedDraw NextDraw();

}  // namespace lull::internal
