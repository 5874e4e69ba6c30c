// Moving large runs of bytes on the host, on as many threads as that pays for.
#pragma once

#include <cstdint>

#include "absl/functional/function_ref.h"

namespace lull::kernels {

// Calls move(first, count) for parts that cover so many bytes, and split no element.
void ForEachPart(int64_t bytes, absl::FunctionRef<void(int64_t, int64_t)> move);

}  // namespace lull::kernels
