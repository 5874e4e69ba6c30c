// The products' micro-kernels for AVX2 and AVX-512.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "kernels/cpu/products/micro_kernel.h"

namespace lull::kernels::cpu {

// Position-independent. What it has no entry for is left to the portable kernel.
struct MicroKernelCode {
  struct Entry {
    int rows, vectors;  // As in MicroKernels.
    size_t offset;
  };
  std::vector<uint8_t> bytes;
  std::vector<Entry> entries;
  int height = 0;
};

MicroKernelCode EmitX86(const MicroKernelSpec& spec);
Word FastestX86Word(Form form, DType a, DType b, DType lane);

}  // namespace lull::kernels::cpu
