// The CPU back end.
#pragma once

#include "kernels/backend.h"

namespace lull::kernels::cpu {

const Backend& TheBackend();

}  // namespace lull::kernels::cpu
