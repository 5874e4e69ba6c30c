// Copying and adding runs of elements, with the widest vectors.
#pragma once

#include <cstddef>
#include <cstdint>

#include "lull/types.h"

namespace lull::kernels::cpu {

// The two do not overlap.
using RowWriter = void (*)(std::byte* to, const std::byte* from, int64_t bytes);
RowWriter RowCopier();
// For a lane type. Integers wrap.
RowWriter RowAdder(DType lane);

// Lists each i in [first, end) whose index is in [low, high), and returns how many there are.
// `chosen` has room for them all.
int64_t IndicesWithin(const int64_t* indices, int64_t first, int64_t end, int64_t low, int64_t high,
                      int64_t* chosen);

}  // namespace lull::kernels::cpu
