#pragma once

#include <cstdint>

namespace lull::kernels {

// The machine's memory, or the limit of this process's cgroup if that is less.
int64_t UsableHostBytes();

}  // namespace lull::kernels
