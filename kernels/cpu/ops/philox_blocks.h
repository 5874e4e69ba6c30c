#pragma once

#include <array>
#include <cstdint>

#include "kernels/ir/philox.h"

namespace lull::kernels::cpu {

using PhiloxRun = std::array<PhiloxBlock, 32>;
// Philox(key, first + i, counter_high) for each i, a vector of blocks at a time.
PhiloxRun PhiloxBlocks(uint64_t key, uint64_t first, uint64_t counter_high);

}  // namespace lull::kernels::cpu
