// Uniform draws for kernels that make their own.
#pragma once

#include <cstddef>
#include <cstdint>

namespace lull::kernels::cpu {

// Elements [first, first + count) of what a RandomKernel draws in f32.
void FillUniform(uint64_t seed, uint64_t draw, int64_t first, int64_t count, std::byte* out);

}  // namespace lull::kernels::cpu
