// The limits of this process's control group, in either version.
#pragma once

#include <cstdint>

#include "lull/transport.h"

namespace lull::kernels {

// The machine's memory, or the group's limit if that is less.
int64_t UsableHostBytes();

distributed::CpuQuota ReadCpuQuota();

}  // namespace lull::kernels
