// The CUDA back end. Its devices are the GPUs, which count from 0.
#pragma once

#include "kernels/backend.h"

namespace lull::kernels::cuda {

// Null in a build without the toolkit.
const Backend* TheBackend();

}  // namespace lull::kernels::cuda
