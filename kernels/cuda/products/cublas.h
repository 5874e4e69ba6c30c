// One call of cuBLASLt.
#pragma once

#include "kernels/cuda/products/gemm.h"

namespace lull::kernels::cuda {

// The product has floats, one batch axis with no negative stride, and a bias only along its rows.
// False, with nothing appended, if cuBLASLt cannot compute all of it as lull defines it.
bool LowerToCublas(const Gemm& gemm, Lowering& out);

}  // namespace lull::kernels::cuda
