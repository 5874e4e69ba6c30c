// The products' micro-kernels for AVX2 and AVX-512.
#pragma once

#include <cstdint>

#include "kernels/cpu/products/micro_kernel.h"

namespace lull::kernels::cpu {

// What it has no code for is left null, for the portable kernel.
MicroKernels GenerateX86(const MicroKernelSpec& spec);
Word FastestX86Word(Form form, DType a, DType b, DType lane);
// How many to put across a panel, where a row has so many.
int X86PanelVectors(int64_t vectors);

}  // namespace lull::kernels::cpu
