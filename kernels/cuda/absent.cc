// For a build without the CUDA toolkit.
#include "kernels/cuda/backend.h"

namespace lull::kernels::cuda {

const Backend* TheBackend() { return nullptr; }

}  // namespace lull::kernels::cuda
