#pragma once

#include <string>

#include "kernels/cuda/codegen/kernel_text.h"

namespace lull::kernels::cuda {

// For a draw of floats. Returns statements that leave this thread's 16 bytes of it in `drawn`.
std::string DeclareDrawnBlock(const RandomKernel& kernel, KernelText& text);

}  // namespace lull::kernels::cuda
