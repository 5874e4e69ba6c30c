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

}  // namespace lull::kernels::cpu
