// A large product whose rows are not aligned, through padded copies.
#pragma once

#include "kernels/cuda/products/gemm.h"

namespace lull::kernels::cuda {

// The product has one batch axis. False, with nothing appended, if copies would not speed it up.
bool LowerPadded(const Gemm& gemm, Lowering& out);

}  // namespace lull::kernels::cuda
