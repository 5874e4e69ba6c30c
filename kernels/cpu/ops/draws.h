// Philox's blocks as numbers, a few vectors at a time.
#pragma once

#include <cstddef>
#include <cstdint>

#include "lull/types.h"

namespace lull::kernels::cpu {

// Philox(key, first + i, draw) for each i below the count, which is a multiple of kBlockMultiple.
struct PhiloxBlocks {
  uint64_t key, draw, first;
  int64_t count;
};
inline constexpr int64_t kBlockMultiple = 32;

// Four f32 or two f64 in [0, 1) for each block.
void DrawUniform(const PhiloxBlocks& blocks, DType dtype, std::byte* out);
// Each block, as a number of 128 bits, modulo limit + i * step. That has too little bias to see.
void DrawBelow(const PhiloxBlocks& blocks, uint64_t limit, uint64_t step, int64_t* out);

}  // namespace lull::kernels::cpu
